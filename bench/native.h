/* Endpoints of Weft's own interface, for benchmarks that keep both ends in one process. */
#ifndef BENCH_NATIVE_H
#define BENCH_NATIVE_H

#include <err.h>
#include <weft/weft.h>

struct side {
    struct weft_ep *ep;
    struct weft_address address;
    size_t done[WEFT_EVENT + 1]; /* by kind */
    size_t failed[WEFT_EVENT + 1];
};

static inline void check(int status)
{
    if (status < 0)
        errx(1, "%s", weft_last_error());
}

static inline void count_completion(void *arg, const struct weft_completion *completion)
{
    struct side *side = arg;

    (completion->status == WEFT_OK ? side->done : side->failed)[completion->kind]++;
}

static inline void side_open(struct side *side, struct weft_context *context, uint64_t flags)
{
    struct weft_ep_attr attr = {
        .size = sizeof(attr), .sink = count_completion, .sink_arg = side, .flags = flags};

    *side = (struct side){0};
    check(weft_ep_open(context, &attr, &side->ep));
    weft_ep_address(side->ep, &side->address);
}

static inline weft_peer_t side_insert(struct side *side, const struct side *other)
{
    weft_peer_t peer;

    check(weft_peer_insert(side->ep, &other->address, NULL, &peer));
    return peer;
}

static inline void progress_both(struct side *one, struct side *other)
{
    check(weft_ep_progress(one->ep));
    check(weft_ep_progress(other->ep));
}

#endif
