/* Weft's completions become entries and counts, with no queue in between. Nobody needs waking:
 * the sink runs only for an endpoint that has been roused. */
#include "endpoint.h"

/* NULL only if memory ran out, which the reader then learns as FI_EOVERRUN. */
static inline struct cq_entry *append(struct cq *cq, const FRESH struct weft_completion *done,
                                      uint64_t flags)
{
    if (unlikely(cq->tail - cq->head > cq->mask) && !cq_grow(cq))
        return NULL;
    struct cq_entry *entry = &cq->ring[cq->tail++ & cq->mask];
    entry->public = (struct fi_cq_tagged_entry){
        .op_context = done->context,
        .flags = flags,
        .len = done->length,
        .buf = done->buffer,
        .data = done->data,
        .tag = done->tag,
    };
    entry->source = peer_index(done->peer_context);
    entry->status = done->status;
    return entry;
}

static inline uint64_t entry_flags(const struct lane *lane, const struct weft_completion *done)
{
    return lane->entry_flags[done->flags & (WEFT_TAGGED | WEFT_DATA)];
}

static void report(struct cq *cq, const struct weft_completion *done, uint64_t flags)
{
    struct cq_entry *entry = cq ? append(cq, done, flags) : NULL;

    if (!entry || !done->status)
        return;
    entry->overflow = done->status == WEFT_ERR_TRUNCATED ? done->full_length - done->length : 0;
    entry->text = done->error ? strdup(done->error) : NULL;
}

void lane_report(const struct lane *lane, const struct weft_completion *done)
{
    report(lane->cq, done, entry_flags(lane, done));
}

static inline void count(struct counter *counter, int status)
{
    if (!counter)
        return;
    if (status)
        counter->errors++;
    else
        counter->successes++;
}

static void finish(const struct lane *lane, const struct weft_completion *done)
{
    count(lane->counter, done->status);
    if (done->status || !(done->flags & OP_QUIET))
        lane_report(lane, done);
    if (done->status && done->status != WEFT_ERR_CANCELED && done->status != WEFT_ERR_TRUNCATED)
        FI_WARN(&provider, FI_LOG_CQ, "%s\n", done->error);
}

/* Returns the application's own context. */
static void *scatter(struct scattered_result *result, bool wanted)
{
    void *context = result->context;
    const uint8_t *from = result->bytes;

    for (size_t i = 0; wanted && i < result->count; from += result->iov[i++].iov_len)
        if (result->iov[i].iov_len)
            memcpy(result->iov[i].iov_base, from, result->iov[i].iov_len);
    free(result);
    return context;
}

/* The application asked for the one, and Weft logs a lost peer itself if work was lost too. */
static bool is_routine(int status)
{
    return status == WEFT_ERR_CANCELED || is_loss(status);
}

/* A failure without an operation stays out of the completion queue, where MPI would take it for
 * one of its requests. A peer that leaves is one, and is no reason to end a job. */
static void announce(struct endpoint *ep, const struct weft_completion *event)
{
    struct eq *eq = ep->eq ? ep->eq : ep->domain->eq;

    FI_WARN(&provider, FI_LOG_EQ, "%s\n", event->error);
    if (is_loss(event->status))
        contact_lose(contact_of(ep, event), eq ? LOSS_IN_EVENT : LOSS_UNTOLD);
    if (eq && !ep->closing)
        eq_report(eq, &ep->handle.fid, peer_index(event->peer_context), event->status,
                  event->error);
    else if (!is_routine(event->status))
        complain("%s", event->error);
}

/* An atomic that fetches is a read to the endpoint, and to a region a write if it changes it. */
static void count_access(struct endpoint *ep, const struct weft_completion *access)
{
    bool reads = access->data & WEFT_REMOTE_READABLE;

    count(ep->lanes[reads ? LANE_REMOTE_READ : LANE_REMOTE_WRITE].counter, WEFT_OK);
    if (access->data & WEFT_REMOTE_WRITABLE && ep->counts_for_regions)
        regions_count_write(ep->domain, access->tag);
}

static __attribute__((noinline)) void sink_any(struct endpoint *ep,
                                               const struct weft_completion *original)
{
    struct weft_completion done = *original;
    struct cq *receive_cq = ep->lanes[WEFT_RECV].cq;

    if (done.kind == WEFT_ATOMIC && done.flags & OP_SCATTERED)
        done.context = scatter(done.context, !done.status && !ep->closing);
    if (done.kind == WEFT_EVENT) {
        announce(ep, &done);
        return;
    }
    /* libfabric discards the operations of an endpoint that closes. */
    if (ep->closing || done.flags & OP_UNSEEN)
        return;
    struct contact *contact = contact_of(ep, &done);
    if (is_loss(done.status))
        contact_lose(contact, LOSS_TOLD);
    if (contact && done.flags & OP_AWAITED)
        contact->awaited_sends--;
    if (done.kind == WEFT_REMOTE_ACCESS)
        count_access(ep, &done);
    else if (done.kind == WEFT_REMOTE_WRITE)
        report(receive_cq, &done, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
    else if ((done.flags & (WEFT_MULTI | WEFT_PART)) == WEFT_MULTI)
        report(receive_cq, &done, done.status ? FI_MULTI_RECV | FI_MSG | FI_RECV : FI_MULTI_RECV);
    else
        finish(&ep->lanes[done.flags & OP_FETCH ? LANE_FETCH : done.kind], &done);
}

void sink(void *arg, const struct weft_completion *done)
{
    struct endpoint *ep = arg;

    if (unlikely(done->status || done->kind > WEFT_RECV ||
                 done->flags & (WEFT_MULTI | OP_FETCH | OP_UNSEEN | OP_AWAITED) || ep->closing)) {
        sink_any(ep, done);
        return;
    }
    const struct lane *lane = &ep->lanes[done->kind];
    count(lane->counter, WEFT_OK);
    if (likely(!(done->flags & OP_QUIET)))
        append(lane->cq, done, entry_flags(lane, done));
}
