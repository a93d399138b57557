/* One life of a worker: it follows the others' lives, and ends when all have all their messages. */
#include "worker.h"
#include <err.h>
#include <stdlib.h>

struct worker worker;

void check(int status)
{
    if (status < 0)
        errx(1, "life %u: %s", worker.life, weft_last_error());
}

void insert(struct contact *contact)
{
    check(weft_peer_insert(worker.ep, &worker.board->lives[contact->life].address,
                           (void *)(uintptr_t)contact->life, &contact->peer));
}

/* Waits for the old life's operations to fail by themselves, which is part of the test. */
static void follow_restart(struct contact *contact, unsigned life)
{
    if (life == contact->life || !is_idle(contact))
        return;
    if (contact->life)
        check(weft_peer_remove(worker.ep, contact->peer));
    contact->life = life;
    contact->sent = contact->accesses = contact->access.started_ms = 0;
    contact->access.done.status = WEFT_OK;
    contact->unsure = false;
    insert(contact);
}

static void serve_contacts(bool stopping)
{
    bool done = stopping;

    for (unsigned other = 0; other < WORKERS; other++) {
        struct contact *contact = &worker.contacts[other];
        unsigned life = worker.board->current[other];

        if (life == worker.life && !talks_to_itself())
            continue;
        follow_restart(contact, life);
        if (!life || life != contact->life)
            done = false;
        else if (stopping)
            done &= wind_down(contact);
        else
            keep_busy(contact);
    }
    if (done && !worker.self->quiet) {
        for (unsigned other = 0; other < WORKERS; other++)
            worker.self->sent[other] = worker.contacts[other].sent;
        worker.self->quiet = true;
    }
}

static bool has_everything(unsigned me)
{
    for (unsigned other = 0; other < WORKERS; other++) {
        unsigned life = worker.board->current[other];
        const struct life *sender = &worker.board->lives[life];

        if (!sender->quiet || worker.received[life] != sender->sent[me])
            return false;
    }
    return true;
}

static bool all_finished(void)
{
    bool finished = true;

    for (unsigned other = 0; other < WORKERS; other++)
        finished &= worker.board->lives[worker.board->current[other]].finished;
    return finished;
}

void work(struct board *board, unsigned me, unsigned life)
{
    struct weft_context_attr settings = {.size = sizeof(settings)};
    struct weft_ep_attr attr = {.size = sizeof(attr), .sink = on_completion};

    worker.board = board;
    worker.life = life;
    worker.self = &board->lives[life];
    worker.self->reckless = me == WORKERS - 1;
    srandom(board->seed * MAX_LIVES + life);
    plug_devices();
    settings.settings = choose_settings();
    check(weft_context_open(&settings, &worker.context));
    check(weft_ep_open(worker.context, &attr, &worker.ep));
    worker.stats = weft_ep_stats(worker.ep);
    traffic_start(board->starts[me]++ * WORKERS + me);
    weft_ep_address(worker.ep, &worker.self->address);
    board->current[me] = life;

    while (!all_finished()) {
        bool stopping = board->stop;

        check(weft_ep_wait(worker.ep, 10));
        take_messages();
        serve_contacts(stopping);
        if (!stopping)
            upset_now_and_then();
        worker.self->finished = has_everything(me);
    }
    /* Closing cancels the receives, whose tag is still 0: the life that never was. */
    check(weft_ep_close(worker.ep));
    check(weft_context_close(worker.context));
}
