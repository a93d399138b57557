#include "fuzz.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#include <weft/config.h>

void broken(const char *file, int line, const char *condition)
{
    dprintf(STDERR_FILENO, "%s:%d: not true: %s (last error: %s)\n", file, line, condition,
            weft_last_error());
    abort();
}

struct input take_bytes(struct input *input, size_t most)
{
    struct input taken = {input->bytes, most < input->left ? most : input->left};

    input->bytes += taken.left;
    input->left -= taken.left;
    return taken;
}

uint64_t take_number(struct input *input, size_t width)
{
    struct input taken = take_bytes(input, width);
    uint64_t number = 0;

    memcpy(&number, taken.bytes, taken.left);
    return number;
}

target_fn *target_prepare(const char *name)
{
    static const struct {
        const char *name;
        target_fn *run;
    } targets[] = {{"address", fuzz_address}, {"filters", fuzz_filters}, {"ini", fuzz_ini},
                   {"packets", fuzz_packets}, {"rails", fuzz_rails},     {"shm", fuzz_shm},
                   {"tcp", fuzz_tcp},         {"tls", fuzz_tls},         {"trace", fuzz_trace},
                   {"verbs", fuzz_verbs}};
    /* libFuzzer keeps pointers into every module that it has seen. The last may not be built. */
    static const char *const modules[] = {"weft.hardware=hw_shm,hw_tcp,hw_sim,hw_verbs?",
                                          "weft.filters=filter_shape", "weft.filters=filter_check"};
    static struct weft_config *keepers[COUNT(modules)];

    for (size_t i = 0; i < COUNT(modules); i++)
        weft_config_open(
            &(struct weft_context_attr){sizeof(struct weft_context_attr),
                                        .settings = (const char *[]){modules[i], NULL}},
            &keepers[i]);
    insist(keepers[0]);
    for (size_t i = 0; name && i < COUNT(targets); i++)
        if (strcmp(name, targets[i].name) == 0 && targets[i].run)
            return targets[i].run;
    broken(__FILE__, __LINE__, "there is a target with that name");
}

const char *file_with(struct input contents, unsigned slot)
{
    static char paths[FILE_SLOTS][32];
    int file = FIRST_FILE + (int)slot;

    if (!*paths[slot]) {
        int created = memfd_create("input", MFD_CLOEXEC);

        insist(fcntl(created, F_DUPFD_CLOEXEC, file) == file && !close(created));
        snprintf(paths[slot], sizeof(paths[slot]), "/proc/self/fd/%d", file);
    }
    insist(ftruncate(file, 0) == 0);
    insist(pwrite(file, contents.bytes, contents.left, 0) == (ssize_t)contents.left);
    return paths[slot];
}

static void ignore(void *arg, enum weft_log_level level, const char *text)
{
    insist(*text);
}

struct weft_context *context_with(const char *const *settings)
{
    struct weft_context_attr attr = {sizeof(attr), .settings = settings, .log = ignore};
    struct weft_context *context;

    insist(!weft_context_open(&attr, &context));
    return context;
}

uint64_t clock_step_ns;

/* With this clock an input does the same on a busy machine, and no time-out is waited for. */
int clock_gettime(clockid_t clock, struct timespec *time)
{
    static uint64_t now_ns = 1000000000;

    if (!clock_step_ns || (clock != CLOCK_MONOTONIC && clock != CLOCK_MONOTONIC_COARSE))
        return (int)syscall(SYS_clock_gettime, clock, time);
    now_ns += clock_step_ns;
    *time = (struct timespec){(time_t)(now_ns / 1000000000), (long)(now_ns % 1000000000)};
    return 0;
}

uint64_t random_state;

/* Names come from secrets, and decide which of two crossing calls is kept. */
ssize_t getrandom(void *bytes, size_t length, unsigned flags)
{
    if (!random_state)
        return syscall(SYS_getrandom, bytes, length, flags);
    for (size_t i = 0; i < length; i++) {
        random_state = random_state * 6364136223846793005U + 1442695040888963407U;
        ((uint8_t *)bytes)[i] = (uint8_t)(random_state >> 56);
    }
    return (ssize_t)length;
}
