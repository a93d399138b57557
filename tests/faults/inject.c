#undef _FORTIFY_SOURCE
#include "inject.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/types.h>

/* A sanitizer calls the allocator before it is ready to check anything. */
#define EARLY __attribute__((no_sanitize("address", "thread", "undefined")))
#define CALLER __builtin_return_address(0)

struct ledger {
    size_t count;
    void *entries[4096];
};

static __thread bool watching, armed;
static unsigned calls_allowed, calls_passed;
static const char *failed;
static struct ledger blocks, mappings;

void fault_after(unsigned calls)
{
    watching = armed = true;
    calls_allowed = calls;
    calls_passed = 0;
    failed = NULL;
}

const char *fault_met(void)
{
    return failed;
}

unsigned fault_calls_passed(void)
{
    return calls_passed;
}

void fault_cancel(void)
{
    armed = false;
}

/* Ends the search at the file that holds the address: with 1 if it is Weft's, else with -1. */
static int find_owner(struct dl_phdr_info *file, size_t size, void *address)
{
    for (const ElfW(Phdr) *part = file->dlpi_phdr; part < file->dlpi_phdr + file->dlpi_phnum;
         part++) {
        if (part->p_type != PT_LOAD ||
            (uintptr_t)address - file->dlpi_addr - part->p_vaddr >= part->p_memsz)
            continue;

        const char *name = basename(file->dlpi_name);

        return !strncmp(name, "libweft", 7) || !strncmp(name, "hw_", 3) ||
                       !strncmp(name, "proto_", 6)
                   ? 1
                   : -1;
    }
    return 0;
}

static EARLY bool is_weft(void *caller)
{
    return watching && dl_iterate_phdr(find_owner, caller) > 0;
}

static EARLY bool fails(void *caller, const char *name, int error)
{
    if (!armed || !is_weft(caller) || calls_passed++ < calls_allowed)
        return false;
    armed = false;
    failed = name;
    errno = error;
    return true;
}

static EARLY void *enter(struct ledger *ledger, void *caller, void *entry)
{
    if (entry && is_weft(caller) && ledger->count < sizeof(ledger->entries) / sizeof(entry))
        ledger->entries[ledger->count++] = entry;
    return entry;
}

static EARLY void strike(struct ledger *ledger, void *entry)
{
    for (size_t i = 0; watching && i < ledger->count; i++)
        if (ledger->entries[i] == entry)
            ledger->entries[i] = ledger->entries[--ledger->count];
}

struct holdings holdings_now(void)
{
    struct holdings holdings = {blocks.count, mappings.count};
    DIR *directory = opendir("/proc/self/fd");

    while (directory && readdir(directory))
        holdings.descriptors++;
    if (directory)
        closedir(directory);
    return holdings;
}

/* ---- Memory. dlsym() may allocate, so these go by the allocators' other names. ---- */

#define ALLOCATOR(type, name, ...)                                                                 \
    type __libc_##name(__VA_ARGS__);                                                               \
    type __interceptor_##name(__VA_ARGS__) __attribute__((weak));                                  \
    EARLY type name(__VA_ARGS__)
#define REAL(name) (__interceptor_##name ? __interceptor_##name : __libc_##name)

ALLOCATOR(void *, malloc, size_t size)
{
    return fails(CALLER, "malloc", ENOMEM) ? NULL : enter(&blocks, CALLER, REAL(malloc)(size));
}

ALLOCATOR(void *, calloc, size_t count, size_t size)
{
    return fails(CALLER, "calloc", ENOMEM) ? NULL
                                           : enter(&blocks, CALLER, REAL(calloc)(count, size));
}

ALLOCATOR(void *, realloc, void *block, size_t size)
{
    if (fails(CALLER, "realloc", ENOMEM))
        return NULL;
    strike(&blocks, block);
    return enter(&blocks, CALLER, REAL(realloc)(block, size));
}

ALLOCATOR(void, free, void *block)
{
    strike(&blocks, block);
    REAL(free)(block);
}

/* ---- The rest. No call has more than six arguments, and each fits in a register. ---- */

typedef intptr_t word;
typedef word call_fn(word, word, word, word, word, word);

#define ARGUMENTS word a, word b, word c, word d, word e, word f
#define PASS_ON(name) ((call_fn *)dlsym(RTLD_NEXT, name))(a, b, c, d, e, f)
#define STAND_IN(name)                                                                             \
    word stand_in_##name(ARGUMENTS) __asm__(#name);                                                \
    word stand_in_##name(ARGUMENTS)
#define FAILS_WITH(name, result, error)                                                            \
    STAND_IN(name)                                                                                 \
    {                                                                                              \
        return fails(CALLER, #name, error) ? (result) : PASS_ON(#name);                            \
    }

STAND_IN(mmap)
{
    if (fails(CALLER, "mmap", ENOMEM))
        return -1;

    word start = PASS_ON("mmap");

    return start == -1 ? start : (word)enter(&mappings, CALLER, (void *)start);
}

STAND_IN(munmap)
{
    strike(&mappings, (void *)a);
    return PASS_ON("munmap");
}

STAND_IN(strdup)
{
    if (fails(CALLER, "strdup", ENOMEM))
        return 0;
    return (word)enter(&blocks, CALLER, (void *)PASS_ON("strdup"));
}

FAILS_WITH(accept4, -1, EMFILE)
FAILS_WITH(bind, -1, ENOMEM)
FAILS_WITH(connect, -1, ENOBUFS)
FAILS_WITH(epoll_create1, -1, EMFILE)
FAILS_WITH(epoll_ctl, -1, ENOSPC)
FAILS_WITH(eventfd, -1, EMFILE)
FAILS_WITH(fallocate, -1, ENOSPC)
FAILS_WITH(fcntl, -1, EMFILE)
FAILS_WITH(fopen, 0, EMFILE)
FAILS_WITH(fstat, -1, ENOMEM)
FAILS_WITH(ftruncate, -1, EFBIG)
FAILS_WITH(getifaddrs, -1, ENOMEM)
FAILS_WITH(getrandom, -1, ENOSYS)
FAILS_WITH(getrlimit, -1, EPERM)
FAILS_WITH(getsockname, -1, ENOBUFS)
FAILS_WITH(getsockopt, -1, ENOPROTOOPT)
FAILS_WITH(ioctl, -1, ENOMEM)
FAILS_WITH(listen, -1, EADDRINUSE)
FAILS_WITH(madvise, -1, EINVAL)
FAILS_WITH(memfd_create, -1, EMFILE)
FAILS_WITH(open, -1, EMFILE)
FAILS_WITH(openat, -1, EMFILE)
FAILS_WITH(realpath, 0, ENOMEM)
FAILS_WITH(recvmsg, -1, ENOMEM)
FAILS_WITH(send, -1, ENOBUFS)
FAILS_WITH(sendmsg, -1, ENOBUFS)
FAILS_WITH(setsockopt, -1, ENOMEM)
FAILS_WITH(socket, -1, EMFILE)
FAILS_WITH(syscall, -1, ENOSYS)
FAILS_WITH(timerfd_create, -1, EMFILE)
FAILS_WITH(vasprintf, -1, ENOMEM)
