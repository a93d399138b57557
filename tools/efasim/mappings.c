/* Notices when registered memory loses its pages.
 *
 * Hardware goes on using the old pages, so a stale key moves stale bytes without a word. This
 * device copies by address and would hide that fault by moving the new ones. It fails the request
 * instead. The calls are wrapped because a range takes only one userfaultfd, and the registration
 * cache under test may want it. */
#include <dlfcn.h>
#include <malloc.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sim.h"

static void *_Atomic next_munmap, *_Atomic next_mmap, *_Atomic next_mremap, *_Atomic next_madvise;
static void *_Atomic next_free, *_Atomic next_realloc;

/* All at once and early, since dlsym() frees the message that dlerror() may be working on. Only
 * another library's constructor gets here first. */
__attribute__((constructor)) static void find_hidden(void)
{
    next_free = dlsym(RTLD_NEXT, "free");
    next_realloc = dlsym(RTLD_NEXT, "realloc");
    next_munmap = dlsym(RTLD_NEXT, "munmap");
    next_mmap = dlsym(RTLD_NEXT, "mmap");
    next_mremap = dlsym(RTLD_NEXT, "mremap");
    next_madvise = dlsym(RTLD_NEXT, "madvise");
}

/* The definition of `name` that this library hides. */
#define NEXT(name) (next_##name ? (void)0 : find_hidden(), (__typeof__(&(name)))next_##name)

static uintptr_t page_start(uintptr_t address)
{
    return address & ~(uintptr_t)(getpagesize() - 1);
}

static uintptr_t page_end(uintptr_t address)
{
    return page_start(address + getpagesize() - 1);
}

bool is_mapped(uintptr_t start, uintptr_t end)
{
    start = page_start(start);
    return syscall(SYS_msync, start, end - start, MS_ASYNC) == 0;
}

/* Regions made after this, by another thread, may already be on new pages at the same address. */
static uint64_t last_serial(void)
{
    return self.context_count ? self.fabric->last_serial : 0;
}

static void lose(const void *address, size_t length, uint64_t serial)
{
    if (serial && length)
        regions_lose((uintptr_t)address, page_end((uintptr_t)address + length), serial);
}

EXPORT int munmap(void *address, size_t length)
{
    uint64_t serial = last_serial();
    int result = NEXT(munmap)(address, length);

    if (result == 0)
        lose(address, length, serial);
    return result;
}

EXPORT void *mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
    uint64_t serial = last_serial();
    void *result = NEXT(mmap)(address, length, protection, flags, fd, offset);

    /* Whatever was registered here is gone, replaced just now or unmapped unseen. */
    if (result != MAP_FAILED)
        lose(result, length, serial);
    return result;
}

EXPORT void *mremap(void *old, size_t old_length, size_t length, int flags, ...)
{
    uint64_t serial = last_serial();
    va_list arguments;

    va_start(arguments, flags);
    void *wanted = flags & MREMAP_FIXED ? va_arg(arguments, void *) : NULL;
    va_end(arguments);

    void *result = NEXT(mremap)(old, old_length, length, flags, wanted);
    if (result == old && page_end(length) < old_length) {
        lose((char *)old + page_end(length), old_length - page_end(length), serial);
    } else if (result != old && result != MAP_FAILED) {
        lose(old, old_length, serial);
        lose(result, length, serial);
    }
    return result;
}

EXPORT int madvise(void *address, size_t length, int advice)
{
    uint64_t serial = last_serial();
    int result = NEXT(madvise)(address, length, advice);

    if (result == 0 && (advice == MADV_DONTNEED || advice == MADV_REMOVE))
        lose(address, length, serial);
    return result;
}

/* The C library unmaps a freed block without calling munmap() by name: all of it, or its tail
 * when the heap shrinks. So look at the block afterwards. */
struct block {
    uintptr_t start, end;
    uint64_t serial;
};

static struct block watch(void *pointer)
{
    struct block block = {(uintptr_t)pointer, (uintptr_t)pointer, last_serial()};

    if (pointer && block.serial)
        block.end += malloc_usable_size(pointer);
    return block;
}

static void lose_unmapped_tail(struct block block)
{
    const uintptr_t page = getpagesize();
    uintptr_t kept = page_start(block.start), lost = page_end(block.end);
    int saved_errno = errno;

    if (block.end - block.start >= page && !is_mapped(block.start, block.end)) {
        while (lost - kept > page) {
            uintptr_t middle = page_start(kept + (lost - kept) / 2);
            *(is_mapped(kept, middle) ? &kept : &lost) = middle;
        }
        regions_lose(kept, page_end(block.end), block.serial);
    }
    errno = saved_errno;
}

EXPORT void free(void *pointer)
{
    /* Looking up the next free() may free a message of the loader's, which then leaks. */
    static _Thread_local __attribute__((tls_model("initial-exec"))) volatile bool looking;

    if (looking)
        return;
    looking = true;
    void (*hidden_free)(void *) = NEXT(free);
    looking = false;

    struct block block = watch(pointer);
    hidden_free(pointer);
    lose_unmapped_tail(block);
}

EXPORT void *realloc(void *pointer, size_t size)
{
    struct block block = watch(pointer);
    void *result = NEXT(realloc)(pointer, size);

    lose_unmapped_tail(block);
    return result;
}
