/* Matches a fixed number of tags behind a queue of a given depth, for callgrind to count
 * the instructions in measured(). Usage: match_cost posted|unexpected|claimed|canceled DEPTH */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weft/stats.h>

enum {
    MATCHES = 1000,
    KINDS = 10, /* of receive: each mask, with a source and without */
};

static struct weft_ep *ep;
static weft_peer_t self;
static uint64_t received;

static void check(int status)
{
    if (status < 0) {
        fprintf(stderr, "match_cost: %s: %s\n", weft_status_name(status), weft_last_error());
        exit(1);
    }
}

static void count(void *unused, const struct weft_completion *completion)
{
    received += completion->kind == WEFT_RECV;
}

/* What Open MPI and MPICH ignore for an exact tag, and for any tag. */
static const uint64_t masks[] = {0, 0x100000000, 0x17fffffff, 0xc0000000000000, 0xc000007fffffff};

/* The index is in bits that no mask covers. */
static uint64_t tag_of(uint64_t index)
{
    return index << 33 | 7;
}

static void *context_of(uint64_t index)
{
    static char contexts[1 << 20];

    return &contexts[index % sizeof(contexts)];
}

static void post_receive(uint64_t index)
{
    check(weft_recv(ep, index % 2 ? self : WEFT_ANY_PEER, NULL, 0, tag_of(index), masks[index % 5],
                    WEFT_TAGGED, context_of(index)));
}

static void claim(uint64_t index)
{
    struct weft_request request = {.size = sizeof(request), .kind = WEFT_RECV};

    check(weft_peek(ep, index % 2 ? self : WEFT_ANY_PEER, tag_of(index), masks[index % 5],
                    WEFT_TAGGED, NULL, 0, &request.message));
    check(weft_post(ep, &request));
}

static void cancel(uint64_t index)
{
    check(weft_cancel(ep, context_of(index)));
}

static void post_send(uint64_t index)
{
    check(weft_send(ep, self, NULL, 0, tag_of(index), 0, WEFT_TAGGED | WEFT_INJECT, NULL));
    check(weft_ep_progress(ep));
}

static void exchange(uint64_t index)
{
    post_receive(index);
    post_send(index);
    while (!received)
        check(weft_ep_progress(ep));
    received = 0;
}

/* Takes the newest entries, which a search from the front would reach last. */
void measured(void (*post)(uint64_t index), uint64_t depth);
__attribute__((noinline)) void measured(void (*post)(uint64_t index), uint64_t depth)
{
    for (uint64_t i = 1; i <= MATCHES; i++) {
        post(depth - i);
        while (received < i)
            check(weft_ep_progress(ep));
    }
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    const bool posted = strcmp(argv[1], "posted") == 0 || strcmp(argv[1], "canceled") == 0;
    void (*take)(uint64_t index) = posted ? post_send : post_receive;
    const uint64_t depth = strtoull(argv[2], NULL, 10);

    struct weft_context *context;
    struct weft_context_attr attr = {.size = sizeof(attr),
                                     .settings = (const char *[]){"weft.hardware=hw_shm", NULL}};
    struct weft_address address;
    check(weft_context_open(&attr, &context));
    check(weft_ep_open(context, &(struct weft_ep_attr){sizeof(struct weft_ep_attr), count}, &ep));
    weft_ep_address(ep, &address);
    check(weft_peer_insert(ep, &address, NULL, &self));

    exchange(depth);
    for (uint64_t i = 0; i < depth; i++)
        (posted ? post_receive : post_send)(i);
    while (!posted && weft_ep_stats(ep)->waiting_messages < depth)
        check(weft_ep_progress(ep));
    if (argv[1][0] == 'c')
        take = posted ? cancel : claim;
    /* The first search of each kind indexes the queue, which is part of the cost of filling it. */
    for (uint64_t i = 1; i <= KINDS; i++) {
        take(depth - i);
        while (received < i)
            check(weft_ep_progress(ep));
    }
    received = 0;
    measured(take, depth - KINDS);

    check(weft_ep_close(ep));
    check(weft_context_close(context));
    return 0;
}
