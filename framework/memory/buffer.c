/* weft_buffer_alloc(): memory with a file behind it, so that peers on the host can map it. */
#include "region.h"
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>
#include <weft/kit/descriptor.h>

static _Atomic uint64_t last_id;

static struct buffer *buffer_of(struct span_node *node)
{
    return node ? container_of(node, struct buffer, place) : NULL;
}

struct buffer *buffer_find_locked(struct registry *registry, struct span span)
{
    struct buffer *buffer = buffer_of(spans_covering(&registry->buffers, span, NULL, NULL));

    if (!buffer || !span_length(span))
        return NULL;
    buffer->refs++;
    return buffer;
}

void buffer_unref_locked(struct buffer *buffer)
{
    if (buffer && --buffer->refs == 0) {
        close(buffer->fd);
        free(buffer);
    }
}

/* Peers may keep the file mapped for a while, so its pages are freed here and now. */
static void unmap(const struct buffer *buffer)
{
    const struct span span = buffer->place.span;

    fallocate(buffer->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, span_length(span));
    munmap((void *)span.start, span_length(span));
}

/* Returns 0 or an errno. The seals promise peers that their mapping never raises SIGBUS. */
static int map(size_t length, int *fd, void **start)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && length > limit.rlim_cur)
        return EFBIG; /* or ftruncate would raise SIGXFSZ */
    *fd = descriptor_lift(memfd_create("weft-buffer", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (*fd < 0)
        return errno;
    if (ftruncate(*fd, length) == 0 &&
        fcntl(*fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0 &&
        (*start = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, *fd, 0)) != MAP_FAILED)
        return 0;
    int error = errno;
    close(*fd);
    return error;
}

static int out_of(int error, size_t length)
{
    bool descriptors = error == EMFILE || error == ENFILE;

    return weft_fail(descriptors ? WEFT_ERR_LIMIT : WEFT_ERR_NO_MEMORY,
                     "cannot allocate a buffer of %zu bytes: %s%s", length, strerror(error),
                     descriptors ? "; each takes a descriptor, so use fewer and larger ones" : "");
}

int weft_buffer_alloc(struct weft_context *context, size_t length, void **start)
{
    size_t page = getpagesize();

    if (!context || !start)
        return weft_fail(WEFT_ERR_INVALID, "weft_buffer_alloc needs a context and a result");
    struct buffer *buffer = length > PTRDIFF_MAX - page ? NULL : malloc(sizeof(*buffer));
    if (!buffer)
        return out_of(ENOMEM, length);
    *buffer = (struct buffer){.id = ++last_id, .refs = 1};

    size_t rounded = length ? (length + page - 1) / page * page : page;
    void *memory = NULL;
    int error = map(rounded, &buffer->fd, &memory);
    if (error) {
        free(buffer);
        return out_of(error, length);
    }
    registry_lock(context->registry);
    spans_insert(&context->registry->buffers, &buffer->place, span_at(memory, rounded));
    registry_unlock(context->registry);
    *start = memory;
    return WEFT_OK;
}

static struct buffer *remove_locked(struct registry *registry, const void *start)
{
    struct span_node *place = spans_covering(&registry->buffers, span_at(start, 1), NULL, NULL);

    if (!place || place->span.start != (uintptr_t)start)
        return NULL;
    spans_remove(&registry->buffers, place);
    cache_forget_locked(registry, place->span);
    return buffer_of(place);
}

int weft_buffer_free(struct weft_context *context, void *start)
{
    if (!context)
        return weft_fail(WEFT_ERR_INVALID, "weft_buffer_free needs a context");
    if (!start || context_is_inherited(context))
        return WEFT_OK;
    struct registry *registry = context->registry;

    registry_lock(registry);
    struct buffer *buffer = remove_locked(registry, start);
    registry_unlock(registry);
    if (!buffer)
        return weft_fail(WEFT_ERR_INVALID,
                         "%p is not from this context's weft_buffer_alloc, or is freed", start);
    registry_reap(registry);
    unmap(buffer);
    registry_lock(registry);
    buffer_unref_locked(buffer);
    registry_unlock(registry);
    return WEFT_OK;
}

void buffers_close(struct registry *registry)
{
    for (struct buffer *buffer; (buffer = buffer_of(registry->buffers.root));) {
        spans_remove(&registry->buffers, &buffer->place);
        unmap(buffer);
        buffer_unref_locked(buffer);
    }
}
