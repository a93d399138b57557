/* weft_buffer_alloc(): memory with a file behind it, so that peers on the host can map it. */
#include "region.h"
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

static _Atomic uint64_t last_id;

/* How many buffers start at or before the address. */
static size_t count_up_to(const struct registry *registry, const void *address)
{
    size_t low = 0, high = registry->buffer_count;

    while (low < high) {
        size_t middle = (low + high) / 2;

        if ((uintptr_t)registry->buffers[middle]->start <= (uintptr_t)address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct buffer *buffer_find_locked(struct registry *registry, const void *start, size_t length)
{
    size_t count = count_up_to(registry, start);

    if (!count)
        return NULL;
    struct buffer *buffer = registry->buffers[count - 1];
    size_t offset = (uintptr_t)start - (uintptr_t)buffer->start;
    if (offset >= buffer->length || length > buffer->length - offset)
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
    fallocate(buffer->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, buffer->length);
    munmap(buffer->start, buffer->length);
}

/* Returns 0 or an errno. The seals promise peers that their mapping never raises SIGBUS. */
static int map(struct buffer *buffer)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && buffer->length > limit.rlim_cur)
        return EFBIG; /* or ftruncate would raise SIGXFSZ */
    buffer->fd = memfd_create("weft-buffer", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (buffer->fd < 0)
        return errno;
    buffer->start = MAP_FAILED;
    if (ftruncate(buffer->fd, buffer->length) == 0 &&
        fcntl(buffer->fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
        buffer->start =
            mmap(NULL, buffer->length, PROT_READ | PROT_WRITE, MAP_SHARED, buffer->fd, 0);
    if (buffer->start != MAP_FAILED)
        return 0;
    int error = errno;
    close(buffer->fd);
    return error;
}

static bool insert_locked(struct registry *registry, struct buffer *buffer)
{
    if (registry->buffer_count == registry->buffer_capacity) {
        size_t capacity = 2 * registry->buffer_capacity + 8;
        struct buffer **buffers = realloc(registry->buffers, capacity * sizeof(*buffers));

        if (!buffers)
            return false;
        registry->buffers = buffers;
        registry->buffer_capacity = capacity;
    }
    size_t at = count_up_to(registry, buffer->start);
    memmove(registry->buffers + at + 1, registry->buffers + at,
            (registry->buffer_count++ - at) * sizeof(*registry->buffers));
    registry->buffers[at] = buffer;
    return true;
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
    *buffer = (struct buffer){
        .length = length ? (length + page - 1) / page * page : page, .id = ++last_id, .refs = 1};
    int error = map(buffer);
    if (error) {
        free(buffer);
        return out_of(error, length);
    }

    registry_lock(context->registry);
    bool inserted = insert_locked(context->registry, buffer);
    if (inserted) {
        *start = buffer->start;
    } else {
        unmap(buffer);
        buffer_unref_locked(buffer);
    }
    registry_unlock(context->registry);
    return inserted ? WEFT_OK : out_of(ENOMEM, length);
}

static struct buffer *remove_locked(struct registry *registry, const void *start)
{
    size_t count = count_up_to(registry, start);

    if (!count || registry->buffers[count - 1]->start != start)
        return NULL;
    struct buffer *buffer = registry->buffers[count - 1];
    memmove(registry->buffers + count - 1, registry->buffers + count,
            (registry->buffer_count-- - count) * sizeof(*registry->buffers));
    cache_forget_locked(registry, (uintptr_t)start, (uintptr_t)start + buffer->length);
    return buffer;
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
    for (size_t i = 0; i < registry->buffer_count; i++) {
        unmap(registry->buffers[i]);
        buffer_unref_locked(registry->buffers[i]);
    }
    free(registry->buffers);
}
