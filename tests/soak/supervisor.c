/* Usage: soak SECONDS SEED [NETWORK_NAMESPACE]... The workers are dealt out to those hosts. The
 * hardware and filters come from the configuration. Worker 0 is paused but never killed, and its
 * memory and descriptors must stay level. */
#include "soak.h"
#include <dirent.h>
#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define PATIENCE_MS 90000
/* Peers that have just died, and caches that have yet to fill, come and go within these. */
#define SPARE_DESCRIPTORS 16
#define SPARE_KIB (48 << 10)
#define MAX_DESCRIPTORS 64

static struct board *board;
static pid_t pids[WORKERS];
static unsigned lives, host_count;
static char **hosts;

struct usage {
    long kib, descriptors;
};

uint64_t clock_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

static void require_all_running(void)
{
    if (waitpid(-1, NULL, WNOHANG) > 0)
        errx(1, "a worker ended by itself");
}

/* Another user might not be able to read the build, so root only gives up its powers. */
static void settle_as_ordinary_user(unsigned worker)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};

    if (host_count && setns(open(hosts[worker % host_count], O_RDONLY), CLONE_NEWNET))
        err(1, "cannot enter %s", hosts[worker % host_count]);
    if (syscall(SYS_capset, &header, none) ||
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){MAX_DESCRIPTORS, MAX_DESCRIPTORS}))
        err(1, "cannot become an ordinary user");
}

static void start(unsigned worker)
{
    unsigned life = ++lives;

    pids[worker] = fork();
    if (pids[worker] < 0)
        err(1, "fork");
    if (pids[worker] == 0) {
        settle_as_ordinary_user(worker);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        work(board, worker, life);
        exit(0);
    }
    for (uint64_t end = clock_ms() + PATIENCE_MS; board->current[worker] != life; usleep(1000)) {
        require_all_running();
        if (clock_ms() > end)
            errx(1, "a worker does not start");
    }
}

static void restart(unsigned worker)
{
    board->lives[board->current[worker]].doomed = true;
    kill(pids[worker], SIGKILL);
    waitpid(pids[worker], NULL, 0);
    start(worker);
}

static void pause_for_a_while(unsigned worker)
{
    kill(pids[worker], SIGSTOP);
    usleep((useconds_t)(random() % 20 ? random() % 200000 : 1500000));
    kill(pids[worker], SIGCONT);
}

static struct usage usage_of(pid_t pid)
{
    struct usage usage = {0, -2}; /* "." and ".." */
    char text[128], *resident;

    snprintf(text, sizeof(text), "/proc/%d/fd", pid);
    DIR *directory = opendir(text);
    snprintf(text, sizeof(text), "/proc/%d/statm", pid);
    FILE *file = fopen(text, "re");

    if (!directory || !file || !fgets(text, sizeof(text), file))
        err(1, "cannot look at worker 0");
    strtol(text, &resident, 10);
    usage.kib = strtol(resident, NULL, 10) * (getpagesize() / 1024);
    while (readdir(directory))
        usage.descriptors++;
    closedir(directory);
    fclose(file);
    return usage;
}

static unsigned disturb_until(uint64_t end_ms)
{
    unsigned pauses = 0;

    for (unsigned turn = 0; clock_ms() < end_ms && lives + 1 < MAX_LIVES; turn++) {
        usleep((useconds_t)(random() % 400000));
        require_all_running();
        if (turn % 2)
            pause_for_a_while((unsigned)random() % WORKERS);
        else
            restart(1 + (unsigned)random() % (WORKERS - 1));
        pauses += turn % 2;
    }
    return pauses;
}

static void await_traffic(void)
{
    bool has_rails = host_count || dlsym(RTLD_DEFAULT, "efasim_plug");

    for (uint64_t end = clock_ms() + PATIENCE_MS;
         !board->messages || !board->one_sided || (has_rails && !board->rail_bytes); usleep(1000)) {
        require_all_running();
        if (clock_ms() > end)
            errx(1, "some kind of traffic does not move");
    }
}

static void finish(void)
{
    int status;

    board->stop = true;
    alarm(PATIENCE_MS / 1000); /* a lost message keeps its receiver waiting */
    for (unsigned worker = 0; worker < WORKERS; worker++) {
        if (wait(&status) < 0 || status != 0)
            errx(1, "a worker failed");
    }
}

int main(int argc, char **argv)
{
    uint64_t length_ms = argc >= 3 ? strtoull(argv[1], NULL, 10) * 1000 : 0;

    if (!length_ms)
        errx(2, "usage: soak SECONDS SEED [NETWORK_NAMESPACE]...");
    board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (board == MAP_FAILED)
        err(1, "mmap");
    hosts = argv + 3;
    host_count = (unsigned)argc - 3;
    board->seed = (unsigned)strtoul(argv[2], NULL, 10);
    srandom(board->seed);
    board->lives[0].doomed = true; /* stands for peers that were never inserted, or removed */
    for (unsigned worker = 0; worker < WORKERS; worker++)
        start(worker);
    await_traffic();

    uint64_t start_ms = clock_ms();
    unsigned pauses = disturb_until(start_ms + length_ms / 4);
    struct usage early = usage_of(pids[0]);

    pauses += disturb_until(start_ms + length_ms);

    struct usage late = usage_of(pids[0]);

    finish();
    printf("%" PRIu64 " messages (%" PRIu64 " MiB) and %" PRIu64
           " one-sided operations verified; %" PRIu64 " MiB on rails\n",
           board->messages, board->bytes >> 20, board->one_sided, board->rail_bytes >> 20);
    printf("%u kills, %u pauses, %" PRIu64 " resets, %" PRIu64 " removals, %" PRIu64
           " swaps, %" PRIu64 " true errors\n",
           lives - WORKERS, pauses, board->resets, board->removals, board->swaps,
           board->expected_errors);
    printf("worker 0 after a quarter: %ld KiB, %ld descriptors; at the end: %ld KiB, %ld\n",
           early.kib, early.descriptors, late.kib, late.descriptors);
    if (late.descriptors > early.descriptors + SPARE_DESCRIPTORS ||
        late.kib > early.kib + SPARE_KIB)
        errx(1, "worker 0 has grown");
    return 0;
}
