#include "fabric.h"

#include <criterion/options.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "../../tools/efasim/control.h"
#include "../../tools/efasim/launch.h"

#define PRELOADED(name) ((__typeof__(&(name)))dlsym(RTLD_DEFAULT, #name))

const char *plug(const char *settings)
{
    const char *name = PRELOADED(efasim_plug)(settings);

    require(name);
    return name;
}

void change(const char *device, const char *settings)
{
    require_eq(PRELOADED(efasim_change)(device, settings), 0);
}

uint64_t device_registrations(const char *device)
{
    return PRELOADED(efasim_registrations)(device);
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
    /* The fabric has one log, and Criterion's time-outs need this too. */
    criterion_options.jobs = 1;
    bool passed = !criterion_handle_args(argc, argv, true) || criterion_run_all_tests(tests);

    criterion_finalize(tests);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
