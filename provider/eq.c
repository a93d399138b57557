/* Event queues. They hold what the application writes, and endpoints' failures that belong to no
 * operation, such as a lost peer. Reading one makes no progress. */
#include "provider.h"
#include <sys/eventfd.h>
#include <weft/kit/descriptor.h>

struct event {
    struct event *next;
    uint32_t type;
    int status;         /* not 0: an error, whose text is in `bytes` */
    struct fid *origin; /* of an error, with its context and the peer's fi_addr_t */
    void *context;
    fi_addr_t peer;
    size_t length;
    char bytes[];
};

struct eq {
    struct fid_eq handle;
    struct fabric *fabric;
    enum fi_wait_obj kind;
    atomic_uint users;
    pthread_mutex_t lock;
    int bell; /* an eventfd, readable while there are events */
    struct event *first, **end;
    char last_text[MAX_ERROR_TEXT]; /* of the error that was read last */
};

static struct event *event_new(const void *bytes, size_t length)
{
    struct event *event = calloc(1, sizeof *event + length);

    if (event && length) {
        event->length = length;
        memcpy(event->bytes, bytes, length);
    }
    return event;
}

static void push(struct eq *eq, struct event *event)
{
    pthread_mutex_lock(&eq->lock);
    *eq->end = event;
    eq->end = &event->next;
    eventfd_write(eq->bell, 1);
    pthread_mutex_unlock(&eq->lock);
}

static struct event *pop(struct eq *eq)
{
    struct event *event = eq->first;
    eventfd_t rings;

    eq->first = event->next;
    if (!eq->first) {
        eq->end = &eq->first;
        eventfd_read(eq->bell, &rings);
    }
    return event;
}

void eq_report(struct eq *eq, struct fid *origin, fi_addr_t peer, int status, const char *text)
{
    struct event *event = event_new(text, strlen(text) + 1);

    if (!event) {
        complain("%s", text);
        return;
    }
    event->status = status;
    event->origin = origin;
    event->context = origin->context;
    event->peer = peer;
    push(eq, event);
}

static ssize_t eq_write(struct fid_eq *handle, uint32_t type, const void *bytes, size_t length,
                        uint64_t flags)
{
    struct event *event = event_new(bytes, length);

    if (!event)
        return -FI_ENOMEM;
    event->type = type;
    push(OBJECT(eq, handle), event);
    return (ssize_t)length;
}

static ssize_t take(struct eq *eq, uint32_t *type, void *out, size_t size, uint64_t flags)
{
    const struct event *event = eq->first;

    if (!event)
        return -FI_EAGAIN;
    if (event->status)
        return -FI_EAVAIL;
    size_t length = event->length;
    if (size < length)
        return -FI_ETOOSMALL;
    *type = event->type;
    if (length)
        memcpy(out, event->bytes, length);
    if (!(flags & FI_PEEK))
        free(pop(eq));
    return (ssize_t)length;
}

static ssize_t eq_read(struct fid_eq *handle, uint32_t *type, void *out, size_t size,
                       uint64_t flags)
{
    struct eq *eq = OBJECT(eq, handle);

    pthread_mutex_lock(&eq->lock);
    ssize_t result = take(eq, type, out, size, flags);
    pthread_mutex_unlock(&eq->lock);
    return result;
}

static ssize_t eq_wait(struct fid_eq *handle, uint32_t *type, void *out, size_t size,
                       int timeout_ms, uint64_t flags)
{
    struct pollfd poller = {.fd = OBJECT(eq, handle)->bell, .events = POLLIN};
    struct deadline deadline = deadline_after(timeout_ms);

    for (;;) {
        ssize_t result = eq_read(handle, type, out, size, flags);
        int left_ms = deadline_left_ms(deadline);
        if (result != -FI_EAGAIN || !left_ms)
            return result;
        poll(&poller, 1, left_ms);
    }
}

static void describe_error(struct eq *eq, const struct event *event, struct fi_eq_err_entry *out)
{
    out->fid = event->origin;
    out->context = event->context;
    out->data = event->peer;
    out->err = error_code(event->status);
    out->prov_errno = -event->status;
    give_error_data(eq->fabric, event->bytes, eq->last_text, &out->err_data, &out->err_data_size);
}

static ssize_t eq_read_error(struct fid_eq *handle, struct fi_eq_err_entry *out, uint64_t flags)
{
    struct eq *eq = OBJECT(eq, handle);

    pthread_mutex_lock(&eq->lock);
    bool found = eq->first && eq->first->status;
    if (found)
        describe_error(eq, eq->first, out);
    if (found && !(flags & FI_PEEK))
        free(pop(eq));
    pthread_mutex_unlock(&eq->lock);
    return found ? (ssize_t)sizeof *out : -FI_EAGAIN;
}

static const char *eq_error_text(struct fid_eq *handle, int prov_errno, const void *err_data,
                                 char *buffer, size_t size)
{
    return give_text(err_data ? err_data : weft_status_name(-prov_errno), buffer, size);
}

int eq_trywait(struct eq *eq)
{
    pthread_mutex_lock(&eq->lock);
    int result = eq->first ? -FI_EAGAIN : 0;
    pthread_mutex_unlock(&eq->lock);
    return result;
}

int eq_attach(struct eq *_Atomic *slot, struct fid *handle)
{
    if (*slot || handle->fclass != FI_CLASS_EQ)
        return -FI_EINVAL;
    *slot = OBJECT(eq, handle);
    OBJECT(eq, handle)->users++;
    return 0;
}

void eq_detach(struct eq *eq)
{
    if (eq)
        eq->users--;
}

static int eq_control(struct fid *fid, int command, void *arg)
{
    struct eq *eq = OBJECT(eq, fid);

    return watch_control(&(struct watch){.kind = eq->kind, .descriptor = eq->bell}, command, arg);
}

static int eq_close(struct fid *fid)
{
    struct eq *eq = OBJECT(eq, fid);

    if (eq->users)
        return -FI_EBUSY;
    while (eq->first)
        free(pop(eq));
    close(eq->bell);
    pthread_mutex_destroy(&eq->lock);
    eq->fabric->users--;
    free(eq);
    return 0;
}

static struct fi_ops eq_fid_ops = FID_OPS(eq_close, no_bind, eq_control);

static struct fi_ops_eq eq_ops = {
    .size = sizeof eq_ops,
    .read = eq_read,
    .readerr = eq_read_error,
    .write = eq_write,
    .sread = eq_wait,
    .strerror = eq_error_text,
};

int eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **handle,
            void *context)
{
    if (!attr)
        return -FI_EINVAL;
    if (!wait_kind_offered(attr->wait_obj))
        return -FI_ENOSYS;
    int bell = descriptor_lift(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (bell < 0)
        return -errno;
    struct eq *eq = calloc(1, sizeof *eq);
    if (!eq) {
        close(bell);
        return -FI_ENOMEM;
    }
    eq->handle.fid = (struct fid){FI_CLASS_EQ, context, &eq_fid_ops};
    eq->handle.ops = &eq_ops;
    eq->kind = attr->wait_obj;
    eq->bell = bell;
    eq->end = &eq->first;
    pthread_mutex_init(&eq->lock, NULL);
    eq->fabric = OBJECT(fabric, fabric);
    eq->fabric->users++;
    *handle = &eq->handle;
    return 0;
}
