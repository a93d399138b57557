/* The entry point, the fabric, and how Weft's errors are put to libfabric's users. */
#include "provider.h"
#include <stdarg.h>
#include <stdio.h>

void *object_alloc(size_t size)
{
    size = (size + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
    void *object = aligned_alloc(CACHE_LINE, size);
    return object ? memset(object, 0, size) : NULL;
}

int error_code(int status)
{
    switch (status) {
    case WEFT_ERR_AGAIN:
        return FI_EAGAIN;
    case WEFT_ERR_INVALID:
    case WEFT_ERR_CONFIG:
        return FI_EINVAL;
    case WEFT_ERR_NO_MEMORY:
    case WEFT_ERR_NO_REGISTRATION:
        return FI_ENOMEM;
    case WEFT_ERR_LIMIT:
        return FI_ENOSPC;
    case WEFT_ERR_NOT_FOUND:
        return FI_ENOMSG;
    case WEFT_ERR_NO_DEVICE:
        return FI_ENODEV;
    case WEFT_ERR_CANCELED:
        return FI_ECANCELED;
    case WEFT_ERR_TRUNCATED:
        return FI_ETRUNC;
    case WEFT_ERR_ACCESS:
    case WEFT_ERR_READ_DENIED:
    case WEFT_ERR_WRITE_DENIED:
        return FI_EACCES;
    case WEFT_ERR_PROTOCOL:
        return FI_EREMOTEIO;
    case WEFT_ERR_NO_ROUTE:
    case WEFT_ERR_REJECTED:
    case WEFT_ERR_FEATURE_MISMATCH:
    case WEFT_ERR_PEER_LACKS:
    case WEFT_ERR_NO_BENEFIT:
    case WEFT_ERR_UNSUPPORTED:
        return FI_EOPNOTSUPP;
    case WEFT_ERR_UNREACHABLE:
        return FI_EHOSTUNREACH;
    case WEFT_ERR_NO_HANDSHAKE:
        return FI_ECONNREFUSED;
    case WEFT_ERR_PEER_LOST:
        return FI_ECONNABORTED;
    default:
        return FI_EIO;
    }
}

int call_failed(int status)
{
    if (status != WEFT_ERR_AGAIN)
        FI_WARN(&provider, FI_LOG_EP_DATA, "%s\n", weft_last_error());
    return -error_code(status);
}

void complain(const char *format, ...)
{
    char *text;
    va_list arguments;

    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        return;
    fprintf(stderr, "weft: %s\n", text); /* in one piece, since ranks share the stream */
    free(text);
}

const char *give_text(const char *text, char *buffer, size_t size)
{
    if (!buffer || !size)
        return text;
    size_t length = strnlen(text, size - 1);
    memmove(buffer, text, length);
    buffer[length] = '\0';
    return buffer;
}

/* Programs reuse an entry as it came back. So one that gets the queue's copy gets a size of 0, and
 * never offers that copy as a buffer of its own, perhaps after the queue has closed. */
void give_error_data(const struct fabric *fabric, const char *text, char kept[MAX_ERROR_TEXT],
                     void **data, size_t *size)
{
    bool has_size = fabric->handle.api_version >= FI_VERSION(1, 5);
    bool has_buffer = has_size && *size && *data;

    give_text(text, kept, MAX_ERROR_TEXT);
    if (has_buffer)
        give_text(kept, *data, *size);
    else
        *data = kept;
    if (has_size)
        *size = has_buffer ? strlen(*data) + 1 : 0;
}

int no_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
    return -FI_ENOSYS;
}

int no_control(struct fid *fid, int command, void *arg)
{
    return -FI_ENOSYS;
}

int no_ops_open(struct fid *fid, const char *name, uint64_t flags, void **ops, void *context)
{
    return -FI_ENOSYS;
}

static int no_passive_ep(struct fid_fabric *fabric, struct fi_info *info, struct fid_pep **handle,
                         void *context)
{
    return -FI_ENOSYS;
}

static int no_wait_set(struct fid_fabric *fabric, struct fi_wait_attr *attr,
                       struct fid_wait **handle)
{
    return -FI_ENOSYS;
}

static int trywait_one(struct fid *fid)
{
    switch (fid->fclass) {
    case FI_CLASS_CQ:
        return cq_trywait(OBJECT(cq, fid));
    case FI_CLASS_CNTR:
        return counter_trywait(OBJECT(counter, fid));
    case FI_CLASS_EQ:
        return eq_trywait(OBJECT(eq, fid));
    default:
        return -FI_EINVAL;
    }
}

static int fabric_trywait(struct fid_fabric *fabric, struct fid **fids, int count)
{
    int result = 0;

    for (int i = 0; i < count && !result; i++)
        result = trywait_one(fids[i]);
    return result;
}

static int fabric_close(struct fid *fid)
{
    struct fabric *fabric = OBJECT(fabric, fid);

    if (fabric->users)
        return -FI_EBUSY;
    free(fabric);
    return 0;
}

static struct fi_ops fabric_fid_ops = FID_OPS(fabric_close, no_bind, no_control);

static struct fi_ops_fabric fabric_ops = {
    .size = sizeof fabric_ops,
    .domain = domain_open,
    .passive_ep = no_passive_ep,
    .eq_open = eq_open,
    .wait_open = no_wait_set,
    .trywait = fabric_trywait,
};

static int fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **handle, void *context)
{
    if (attr->name && strcmp(attr->name, PROVIDER_NAME) != 0)
        return -FI_ENODATA;
    struct fabric *fabric = calloc(1, sizeof *fabric);
    if (!fabric)
        return -FI_ENOMEM;
    fabric->handle.fid = (struct fid){FI_CLASS_FABRIC, context, &fabric_fid_ops};
    fabric->handle.ops = &fabric_ops;
    fabric->handle.api_version = attr->api_version;
    *handle = &fabric->handle;
    return 0;
}

struct fi_provider provider = {
    .name = PROVIDER_NAME,
    .getinfo = info_get,
    .fabric = fabric_open,
};

FI_EXT_INI;
FI_EXT_INI
{
    char *rest;
    unsigned long major = strtoul(weft_version(), &rest, 10);

    provider.version = FI_VERSION(major, strtoul(rest + 1, NULL, 10));
    /* libfabric skips a provider older than the caller's request, and MPICH asks for the version
     * of the library that it finds. */
    provider.fi_version = fi_version();
    return &provider;
}
