/* Matches a fixed number of exact tags behind a queue of a given depth, for callgrind to count
 * the instructions in measured(). Usage: match_cost posted|unexpected DEPTH */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weft/stats.h>

enum {
    MATCHES = 1000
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
    received += completion->kind == WEFT_RECV && completion->status == WEFT_OK;
}

/* Laid out as MPI does it, with a rank in the middle bits, and half of them for any source. */
static uint64_t tag_of(uint64_t index)
{
    return index << 32 | 7;
}

static void post_receive(uint64_t index)
{
    check(weft_recv(ep, index % 2 ? self : WEFT_ANY_PEER, NULL, 0, tag_of(index), 0, WEFT_TAGGED,
                    NULL));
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
    const bool posted = strcmp(argv[1], "posted") == 0;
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
    /* A receive is indexed once, by the first message to pass it. That is part of posting it. */
    if (posted)
        exchange(depth);
    while (!posted && weft_ep_stats(ep)->waiting_messages < depth)
        check(weft_ep_progress(ep));
    measured(posted ? post_send : post_receive, depth);

    check(weft_ep_close(ep));
    check(weft_context_close(context));
    return 0;
}
