#include "fabric.h"

#include <criterion/options.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "../../tools/efasim/control.h"
#include "../../tools/efasim/launch.h"

#define PRELOADED(name) ((__typeof__(&(name)))dlsym(RTLD_DEFAULT, #name))

const char *plug(const char *settings)
{
    const char *name = PRELOADED(efasim_plug)(settings);

    cr_assert_not_null(name);
    return name;
}

void change(const char *device, const char *settings)
{
    cr_assert_eq(PRELOADED(efasim_change)(device, settings), 0);
}

double seconds_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

static uint8_t pattern_at(size_t position, uint64_t seed)
{
    uint64_t bits = (position + (seed << 32) + 1) * 0x9e3779b97f4a7c15;

    return (bits ^ bits >> 29) * 0xbf58476d1ce4e5b9 >> 56;
}

void fill_pattern(void *bytes, size_t length, uint64_t seed)
{
    for (size_t i = 0; i < length; i++)
        ((uint8_t *)bytes)[i] = pattern_at(i, seed);
}

bool has_pattern(const void *bytes, size_t length, uint64_t seed)
{
    for (size_t i = 0; i < length; i++)
        if (((const uint8_t *)bytes)[i] != pattern_at(i, seed))
            return false;
    return true;
}

static int run_on_device(int argc, char **argv)
{
    char *command[argc + 3];

    command[0] = "efasim";
    command[1] = "--";
    memcpy(command + 2, argv, (argc + 1) * sizeof(*argv));
    return efasim_command(argc + 2, command);
}

int main(int argc, char **argv)
{
    if (!getenv("WEFT_EFASIM_FABRIC"))
        return run_on_device(argc, argv);

    struct criterion_test_set *tests = criterion_initialize();
    bool passed = !criterion_handle_args(argc, argv, true) || criterion_run_all_tests(tests);

    criterion_finalize(tests);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
