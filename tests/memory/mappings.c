/* What Weft asks the kernel about addresses, on kernels that answer and on those that only list. */
#include "rig.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

SUITE(mappings);

static bool is_old_kernel;
static unsigned lists_read;

/* These two hide the C library's. */
int ioctl(int fd, unsigned long request, ...)
{
    va_list args;

    va_start(args, request);
    void *argument = va_arg(args, void *);
    va_end(args);
    if (is_old_kernel && _IOC_TYPE(request) == 'f' && _IOC_NR(request) == 17) {
        errno = ENOTTY;
        return -1;
    }
    return (int)syscall(SYS_ioctl, fd, request, argument);
}

FILE *fdopen(int fd, const char *mode)
{
    lists_read++;
    return ((__typeof__(&fdopen))dlsym(RTLD_NEXT, "fdopen"))(fd, mode);
}

static int try_region(struct weft_context *context, void *start, size_t length, uint32_t access)
{
    struct weft_region *region;

    return weft_region_open(context, start, length, access, &region);
}

static void require_rights_checked(void)
{
    struct weft_context *context = node_open(NULL)->context;
    const size_t page = getpagesize();
    uint8_t *pages = map_at(NULL, 4 * page);

    lists_read = 0; /* a context reads the kernel's settings as it opens */
    require(mprotect(pages + page, page, PROT_READ) == 0);
    require(mprotect(pages + 3 * page, page, PROT_NONE) == 0);
    require_ok(try_region(context, pages, page, READ_WRITE));
    require_ok(try_region(context, pages, 3 * page, WEFT_REMOTE_READABLE));
    require_status(try_region(context, pages + 1, page, READ_WRITE), WEFT_ERR_INVALID);
    require_text(weft_last_error(), "writable");
    require_status(try_region(context, pages + 2 * page - 1, 9, READ_WRITE), WEFT_ERR_INVALID);
    require_status(try_region(context, (void *)"constant", 8, READ_WRITE), WEFT_ERR_INVALID);
    require_status(try_region(context, pages, 4 * page, WEFT_REMOTE_READABLE), WEFT_ERR_INVALID);
    require(munmap(pages, page) == 0);
    require_status(try_region(context, pages, 8, WEFT_REMOTE_READABLE), WEFT_ERR_INVALID);
    require_eq(lists_read, 0);
}

TEST(mappings, a_region_is_refused_rights_that_its_memory_lacks)
{
    require_rights_checked();
}

TEST(mappings, a_region_is_refused_rights_that_its_memory_lacks_on_an_old_kernel)
{
    is_old_kernel = true;
    require_rights_checked();
}

TEST(mappings, a_long_list_is_read_rarely_and_the_cache_still_fills)
{
    is_old_kernel = true;
    struct rig *rig = rig_open(NULL);
    uint8_t *private = map_at(NULL, LENGTH);
    void *shared = mmap(NULL, LENGTH, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    lists_read = 0;
    /* Later mappings lie lower, so these come first in the list. */
    for (int i = 0; i < 10000; i++)
        require(mprotect(map_at(NULL, 1), 1, i % 2 ? PROT_READ : PROT_NONE) == 0);
    for (int i = 0; i < 100; i++)
        rig_send(rig, shared, 100);
    require(lists_read >= 1 && lists_read <= 10, "%u times", lists_read);
    require_eq(sender_registrations(rig), 0);
    for (int i = 0; i < 100; i++)
        rig_send(rig, private, 100);
    require_eq(sender_registrations(rig), 1);
}
