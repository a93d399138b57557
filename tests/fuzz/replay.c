/* Usage: replay TARGET <CORPUS. A corpus has one input on each line, in base 64. */
#include "fuzz.h"

#include <signal.h>
#include <sys/time.h>

static size_t decode_in_place(char *line)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    size_t count = strspn(line, digits), length = 0;
    unsigned bits = 0, held = 0;

    for (size_t i = 0; i < count; i++) {
        bits = bits << 6 | (unsigned)(strchr(digits, line[i]) - digits);
        held += 6;
        if (held >= 8) {
            held -= 8;
            line[length++] = (char)(bits >> held);
        }
    }
    return length;
}

static void do_nothing(int signal_number)
{
}

/* libFuzzer's alarm interrupts system calls, and so does a host's profiler. */
static void interrupt_often(void)
{
    const struct timeval period = {.tv_usec = 1000};

    insist(!sigaction(SIGALRM, &(struct sigaction){.sa_handler = do_nothing}, NULL));
    insist(!setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL));
}

int main(int argc, char **argv)
{
    target_fn *target = target_prepare(argc == 2 ? argv[1] : NULL);
    char *line = NULL;
    size_t capacity = 0;
    unsigned count = 0;

    interrupt_often();
    while (getline(&line, &capacity, stdin) > 0) {
        size_t length = decode_in_place(line);

        fprintf(stderr, "%s: line %u\n", argv[1], ++count);
        target((struct input){(uint8_t *)line, length});
    }
    free(line);
    return count ? EXIT_SUCCESS : EXIT_FAILURE;
}
