/* Completion queues: a ring that the sink fills, and that grows rather than overflows. Errors keep
 * their place among the other entries. */
#include "endpoint.h"

#define FIRST_CAPACITY 256
#define MAX_READS_WITHOUT_PROGRESS 16

static struct cq_entry *oldest(const struct cq *cq)
{
    return &cq->ring[cq->head & cq->mask];
}

bool cq_grow(struct cq *cq)
{
    size_t count = cq->tail - cq->head;
    struct cq_entry *ring = reallocarray(NULL, 2 * count, sizeof *ring);

    if (!ring) {
        cq->overrun = true;
        return false;
    }
    for (size_t i = 0; i < count; i++, cq->head++)
        ring[i] = *oldest(cq);
    free(cq->ring);
    cq->ring = ring;
    cq->head = 0;
    cq->tail = count;
    cq->mask = 2 * count - 1;
    return true;
}

static inline void copy_out(void *out, const FRESH struct fi_cq_tagged_entry *entry, size_t size)
{
    struct fi_cq_tagged_entry *whole = out;

    if (unlikely(size != sizeof *whole)) {
        memcpy(out, (const void *)entry, size);
        return;
    }
    whole->op_context = entry->op_context;
    whole->flags = entry->flags;
    whole->len = entry->len;
    whole->buf = entry->buf;
    whole->data = entry->data;
    whole->tag = entry->tag;
}

static __attribute__((noinline)) ssize_t take(struct cq *cq, char *out, size_t count,
                                              fi_addr_t *sources)
{
    size_t taken = 0, size = cq->entry_size;

    if (cq_empty(cq))
        return unlikely(cq->overrun) ? -FI_EOVERRUN : -FI_EAGAIN;
    if (unlikely(oldest(cq)->status))
        return -FI_EAVAIL;
    for (; taken < count && !cq_empty(cq) && !oldest(cq)->status; taken++, out += size) {
        const struct cq_entry *entry = oldest(cq);
        cq->head++;
        copy_out(out, &entry->public, size);
        if (sources)
            sources[taken] = entry->source;
    }
    return (ssize_t)taken;
}

/* As take(), with straight code for what a program that polls mostly finds: nothing, or one. */
ALWAYS_INLINE ssize_t take_quickly(struct cq *cq, void *out, size_t count, fi_addr_t *sources)
{
    const struct cq_entry *entry = oldest(cq);

    if (cq_empty(cq) && likely(!cq->overrun))
        return -FI_EAGAIN;
    if (cq->tail - cq->head != 1 || !count || sources || entry->status ||
        cq->entry_size != sizeof entry->public)
        return take(cq, out, count, sources);
    cq->head++;
    copy_out(out, &entry->public, sizeof entry->public);
    return 1;
}

/* Taking in messages faster than the reader takes entries would only make them unexpected. */
static inline bool needs_progress(struct cq *cq, size_t count)
{
    return likely(cq_empty(cq)) || !count ||
           ++cq->reads_without_progress % MAX_READS_WITHOUT_PROGRESS == 0;
}

ALWAYS_INLINE ssize_t poll_and_take(struct cq *cq, void *out, size_t count, fi_addr_t *sources)
{
    if (needs_progress(cq, count))
        watch_progress(&cq->watch);
    return take_quickly(cq, out, count, sources);
}

static __attribute__((noinline)) ssize_t cq_read_from(struct fid_cq *handle, void *out,
                                                      size_t count, fi_addr_t *sources)
{
    struct cq *cq = OBJECT(cq, handle);

    ward_lock(&cq->watch.ward);
    ssize_t result = poll_and_take(cq, out, count, sources);
    ward_unlock(&cq->watch.ward);
    return result;
}

static ssize_t cq_read(struct fid_cq *handle, void *out, size_t count)
{
    struct cq *cq = OBJECT(cq, handle);

    return cq->watch.ward.own ? cq_read_from(handle, out, count, NULL)
                              : poll_and_take(cq, out, count, NULL);
}

static bool has_news(void *arg)
{
    struct cq *cq = arg;

    return !cq_empty(cq) || cq->overrun || atomic_exchange(&cq->signaled, false);
}

static ssize_t cq_wait_from(struct fid_cq *handle, void *out, size_t count, fi_addr_t *sources,
                            const void *condition, int timeout_ms)
{
    struct cq *cq = OBJECT(cq, handle);

    ward_lock(&cq->watch.ward);
    ssize_t result = watch_wait(&cq->watch, has_news, cq, timeout_ms);
    if (!result || result == -FI_ETIMEDOUT)
        result = take(cq, out, count, sources);
    ward_unlock(&cq->watch.ward);
    return result;
}

static ssize_t cq_wait(struct fid_cq *handle, void *out, size_t count, const void *condition,
                       int timeout_ms)
{
    return cq_wait_from(handle, out, count, NULL, condition, timeout_ms);
}

int cq_trywait(struct cq *cq)
{
    return watch_try(&cq->watch, has_news, cq);
}

static int cq_signal(struct fid_cq *handle)
{
    struct cq *cq = OBJECT(cq, handle);

    if (cq->watch.kind == FI_WAIT_NONE)
        return -FI_EINVAL;
    cq->signaled = true;
    watch_ring(&cq->watch);
    return 0;
}

/* A peek that finds nothing is no fault and has no text. Programs that expect only that error
 * often leave err_data unset. */
static bool has_text(int status)
{
    return status != WEFT_ERR_NOT_FOUND;
}

/* The caller's structure ends where its API version says. */
static void describe_error(struct cq *cq, const struct cq_entry *entry, struct fi_cq_err_entry *out)
{
    const struct fabric *fabric = cq->watch.domain->fabric;
    uint32_t version = fabric->handle.api_version;
    const char *text = entry->text ? entry->text : weft_status_name(entry->status);

    memcpy(out, &entry->public, sizeof entry->public);
    out->olen = entry->overflow;
    out->err = error_code(entry->status);
    out->prov_errno = -entry->status;
    if (has_text(entry->status) || version < FI_VERSION(1, 5))
        give_error_data(fabric, text, cq->last_text, &out->err_data, &out->err_data_size);
    else
        out->err_data_size = 0;
    if (version >= FI_VERSION(1, 20)) {
        size_t source_at = offsetof(struct fi_cq_err_entry, err_data_size) + sizeof(size_t);
        memcpy((char *)out + source_at, &entry->source, sizeof entry->source);
    }
}

static ssize_t cq_read_error(struct fid_cq *handle, struct fi_cq_err_entry *out, uint64_t flags)
{
    struct cq *cq = OBJECT(cq, handle);

    ward_lock(&cq->watch.ward);
    bool found = !cq_empty(cq) && oldest(cq)->status;
    if (found) {
        describe_error(cq, oldest(cq), out);
        free(oldest(cq)->text);
        cq->head++;
    }
    ward_unlock(&cq->watch.ward);
    return found ? 1 : -FI_EAGAIN;
}

static const char *cq_error_text(struct fid_cq *handle, int prov_errno, const void *err_data,
                                 char *buffer, size_t size)
{
    struct cq *cq = OBJECT(cq, handle);
    const char *text = err_data;

    if (!text || !has_text(-prov_errno))
        return give_text(weft_status_name(-prov_errno), buffer, size);
    ward_lock(&cq->watch.ward);
    /* The caller's err_data may have had room for only the start of the text. */
    if (strncmp(cq->last_text, text, strlen(text)) == 0)
        text = cq->last_text;
    text = give_text(text, buffer, size);
    ward_unlock(&cq->watch.ward);
    return text;
}

static int cq_control(struct fid *fid, int command, void *arg)
{
    return watch_control(&OBJECT(cq, fid)->watch, command, arg);
}

static int cq_close(struct fid *fid)
{
    struct cq *cq = OBJECT(cq, fid);
    int result = watch_fini(&cq->watch);

    if (result)
        return result;
    for (; !cq_empty(cq); cq->head++)
        if (oldest(cq)->status)
            free(oldest(cq)->text);
    free(cq->ring);
    free(cq);
    return 0;
}

static struct fi_ops cq_fid_ops = FID_OPS(cq_close, no_bind, cq_control);

static struct fi_ops_cq cq_ops = {
    .size = sizeof cq_ops,
    .read = cq_read,
    .readfrom = cq_read_from,
    .readerr = cq_read_error,
    .sread = cq_wait,
    .sreadfrom = cq_wait_from,
    .signal = cq_signal,
    .strerror = cq_error_text,
};

int cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **handle,
            void *context)
{
    static const size_t entry_sizes[] = {
        [FI_CQ_FORMAT_UNSPEC] = sizeof(struct fi_cq_entry),
        [FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
        [FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
        [FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
        [FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry),
    };

    if (!attr || attr->format > FI_CQ_FORMAT_TAGGED)
        return -FI_EINVAL;
    if (attr->flags & ~FI_AFFINITY)
        return -FI_EBADFLAGS;
    struct cq *cq = object_alloc(sizeof *cq);
    struct cq_entry *ring = object_alloc(FIRST_CAPACITY * sizeof *ring);
    int result =
        cq && ring ? watch_init(&cq->watch, OBJECT(domain, domain), attr->wait_obj) : -FI_ENOMEM;
    if (result) {
        free(ring);
        free(cq);
        return result;
    }
    if (attr->format == FI_CQ_FORMAT_UNSPEC)
        attr->format = FI_CQ_FORMAT_CONTEXT;
    cq->handle.fid = (struct fid){FI_CLASS_CQ, context, &cq_fid_ops};
    cq->handle.ops = &cq_ops;
    cq->ring = ring;
    cq->mask = FIRST_CAPACITY - 1;
    cq->entry_size = entry_sizes[attr->format];
    *handle = &cq->handle;
    return 0;
}
