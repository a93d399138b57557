#include "soak.h"
#include <err.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define RECEIVES 8
#define SENDS 4 /* to each peer */
#define LARGEST (600 << 10)
/* Of the region. A worker's lives take turns in its share, so a dead one's last write is harmless.
 */
#define LANES (16 * WORKERS)
#define LANE_SIZE (96 << 10)
#define PATIENCE_MS 60000

struct task {
    bool busy;
    uint64_t started_ms;
    struct weft_completion done;
    uint8_t *bytes;
};

/* The dealings with one other worker's current life. */
struct contact {
    unsigned life;
    weft_peer_t peer;
    uint64_t sent;
    struct task sends[SENDS];
    /* Goes round: a write, a read of the same bytes, an increment. */
    struct task access;
    uint64_t accesses, counter;
    size_t written;
};

static struct board *board;
static struct life *self;
static unsigned own_life, own_lane;
static struct weft_ep *ep;
static struct contact contacts[WORKERS];
static struct task receives[RECEIVES];
static unsigned oldest_receive;
static uint64_t received[MAX_LIVES];

static void check(int status)
{
    if (status < 0)
        errx(1, "life %u: %s", own_life, weft_last_error());
}

static uint8_t byte_at(size_t offset, uint64_t seed)
{
    return (uint8_t)((offset * 0x9e3779b97f4a7c15U + seed * 0xc2b2ae3d27d4eb4fU) >> 56);
}

static void fill(uint8_t *bytes, size_t length, uint64_t seed)
{
    for (size_t i = 0; i < length; i++)
        bytes[i] = byte_at(i, seed);
}

static void verify(const uint8_t *bytes, size_t length, uint64_t seed)
{
    for (size_t i = 0; i < length; i++) {
        if (bytes[i] != byte_at(i, seed))
            errx(1, "life %u: byte %zu of %zu is wrong", own_life, i, length);
    }
}

/* Spread evenly over the powers of two. */
static size_t random_size(size_t largest)
{
    return (size_t)random() % ((largest >> random() % 16) + 1);
}

static void on_completion(void *arg, const struct weft_completion *done)
{
    struct task *task = done->context;
    /* A message names its sender in the tag, and an inserted peer has its life as context. */
    uint64_t life = done->kind == WEFT_RECV ? done->tag : (uintptr_t)done->peer_context;

    if (done->status) {
        if (life >= MAX_LIVES || !(board->lives[life].doomed || board->lives[life].finished))
            errx(1, "life %u, about the live %" PRIu64 ": %s", own_life, life, done->error);
        board->expected_errors++;
    }
    if (done->kind == WEFT_EVENT)
        return;
    if (!task->busy)
        errx(1, "life %u: an operation completed twice", own_life);
    task->busy = false;
    task->done = *done;
}

static bool is_free(struct task *task)
{
    if (task->busy && clock_ms() - task->started_ms > PATIENCE_MS)
        errx(1, "life %u: an operation hangs", own_life);
    return !task->busy;
}

/* Returns whether it was accepted. A dead peer may refuse it. */
static bool post(struct task *task, unsigned life, struct weft_request request)
{
    request.size = sizeof(request);
    request.context = task;
    request.iov_count = 1;
    task->busy = true;
    task->started_ms = clock_ms();

    int status = weft_post(ep, &request);

    if (status && !board->lives[life].doomed)
        check(status);
    task->busy &= !status;
    return !status;
}

static void post_receive(struct task *task)
{
    post(task, own_life,
         (struct weft_request){.kind = WEFT_RECV,
                               .flags = WEFT_TAGGED,
                               .peer = WEFT_ANY_PEER,
                               .ignore = UINT64_MAX,
                               .iov = &(struct iovec){task->bytes, LARGEST}});
}

/* Receives match in the order they were posted, so in that order each sender counts up. */
static void take_messages(void)
{
    for (struct task *task; !(task = &receives[oldest_receive % RECEIVES])->busy;
         oldest_receive++) {
        const struct weft_completion *done = &task->done;

        if (done->data != received[done->tag]++)
            errx(1, "life %u: message %" PRIu64 " of life %" PRIu64 " is out of order", own_life,
                 done->data, done->tag);
        if (!done->status) {
            verify(task->bytes, done->length, done->tag << 32 | done->data);
            board->messages++;
            board->bytes += done->length;
        }
        post_receive(task);
    }
}

static void send_message(struct contact *contact, struct task *task)
{
    size_t length = random_size(LARGEST);
    uint32_t flags = WEFT_TAGGED | WEFT_DATA | (random() % 8 ? 0 : WEFT_DELIVERY);

    fill(task->bytes, length, (uint64_t)own_life << 32 | contact->sent);
    contact->sent += post(task, contact->life,
                          (struct weft_request){.kind = WEFT_SEND,
                                                .flags = flags,
                                                .peer = contact->peer,
                                                .tag = own_life,
                                                .data = contact->sent,
                                                .iov = &(struct iovec){task->bytes, length}});
}

static void access_memory(struct contact *contact)
{
    static const uint64_t one = 1;
    const struct life *target = &board->lives[contact->life];
    struct task *task = &contact->access;
    uint64_t lane = target->region_start + own_lane * LANE_SIZE, previous;
    struct weft_remote remote = {lane + 8, contact->written, target->region_key};
    struct iovec local = {task->bytes, contact->written};
    struct weft_request request = {
        .peer = contact->peer, .iov = &local, .remote = &remote, .remote_count = 1};

    if (contact->accesses && task->done.status)
        return;
    if (contact->accesses % 3 == 0) {
        memcpy(&previous, task->bytes, 8);
        if (contact->accesses > 3 && previous != contact->counter + 1)
            errx(1, "life %u: an increment was lost or doubled", own_life);
        contact->counter = previous;
        remote.length = local.iov_len = contact->written = random_size(LANE_SIZE - 8);
        fill(task->bytes, contact->written, contact->accesses);
        request.kind = WEFT_WRITE;
        request.flags = WEFT_DELIVERY;
    } else if (contact->accesses % 3 == 1) {
        memset(task->bytes, 0, contact->written);
        request.kind = WEFT_READ;
    } else {
        verify(task->bytes, contact->written, contact->accesses - 2);
        remote = (struct weft_remote){lane, 8, target->region_key};
        local = (struct iovec){(void *)&one, 8};
        request.kind = WEFT_ATOMIC;
        request.datatype = WEFT_UINT64;
        request.atomic_op = WEFT_ATOMIC_SUM;
        request.result = task->bytes;
    }
    contact->accesses++;
    board->one_sided++;
    if (!post(task, contact->life, request))
        task->done.status = WEFT_ERR_PEER_LOST;
}

static bool is_idle(struct contact *contact)
{
    bool idle = is_free(&contact->access);

    for (unsigned i = 0; i < SENDS; i++)
        idle &= is_free(&contact->sends[i]);
    return idle;
}

/* Waits for the old life's operations to fail by themselves, which is part of the test. */
static void follow_restart(struct contact *contact, unsigned life)
{
    if (life == contact->life || !is_idle(contact))
        return;
    if (contact->life)
        check(weft_peer_remove(ep, contact->peer));
    contact->life = life;
    contact->sent = contact->accesses = 0;
    check(
        weft_peer_insert(ep, &board->lives[life].address, (void *)(uintptr_t)life, &contact->peer));
}

static void keep_busy(bool stopping)
{
    bool idle = true;

    for (unsigned worker = 0; worker < WORKERS; worker++) {
        struct contact *contact = &contacts[worker];
        unsigned life = board->current[worker];

        follow_restart(contact, life);
        if (life && life == contact->life && !stopping) {
            for (unsigned i = 0; i < SENDS; i++) {
                if (is_free(&contact->sends[i]))
                    send_message(contact, &contact->sends[i]);
            }
            if (is_free(&contact->access))
                access_memory(contact);
        }
        idle &= is_idle(contact) && life == contact->life;
    }
    if (stopping && idle && !self->quiet) {
        for (unsigned worker = 0; worker < WORKERS; worker++)
            self->sent[worker] = contacts[worker].sent;
        self->quiet = true;
    }
}

static bool has_everything(unsigned me)
{
    for (unsigned worker = 0; worker < WORKERS; worker++) {
        unsigned life = board->current[worker];

        if (!board->lives[life].quiet || received[life] != board->lives[life].sent[me])
            return false;
    }
    return true;
}

static bool all_finished(void)
{
    bool finished = true;

    for (unsigned worker = 0; worker < WORKERS; worker++)
        finished &= board->lives[board->current[worker]].finished;
    return finished;
}

void work(struct board *shared, unsigned me, unsigned life)
{
    static _Alignas(8) uint8_t lanes[LANES * LANE_SIZE],
        buffers[RECEIVES + WORKERS * (SENDS + 1)][LARGEST];
    struct weft_ep_attr attr = {.size = sizeof(attr), .sink = on_completion};
    struct weft_context *context;
    struct weft_region *region;
    unsigned next_buffer = 0;

    board = shared;
    self = &board->lives[own_life = life];
    own_lane = (board->starts[me]++ * WORKERS + me) % LANES;
    srandom(life);
    /* Touched now, so that later growth is Weft's. */
    memset(lanes, 0, sizeof(lanes));
    memset(buffers, 0, sizeof(buffers));
    check(weft_context_open(NULL, &context));
    check(weft_ep_open(context, &attr, &ep));
    check(weft_region_open(context, lanes, sizeof(lanes),
                           WEFT_REMOTE_READABLE | WEFT_REMOTE_WRITABLE, &region));
    for (unsigned worker = 0; worker < WORKERS; worker++) {
        contacts[worker].access.bytes = buffers[next_buffer++];
        for (unsigned i = 0; i < SENDS; i++)
            contacts[worker].sends[i].bytes = buffers[next_buffer++];
    }
    for (unsigned i = 0; i < RECEIVES; i++) {
        receives[i].bytes = buffers[next_buffer++];
        post_receive(&receives[i]);
    }
    weft_ep_address(ep, &self->address);
    self->region_start = (uintptr_t)lanes;
    self->region_key = weft_region_key(region);
    board->current[me] = life;

    while (!all_finished()) {
        check(weft_ep_wait(ep, 10));
        take_messages();
        keep_busy(board->stop);
        self->finished = has_everything(me);
    }
    /* Closing cancels the receives, whose tag is still 0: the life that never was. */
    check(weft_ep_close(ep));
    check(weft_context_close(context));
}
