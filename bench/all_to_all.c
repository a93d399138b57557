/* Every process exchanges messages with every other. Then, with all still connected, it prints the
 * mean and the largest proportional set size (PSS) among them, in KiB.
 *
 *     all_to_all PROCESSES BYTES ROUNDS
 */
#include "bench.h"
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weft/weft.h>

#define MAX_PROCESSES 256

static struct board {
    _Atomic size_t arrivals;
    struct weft_address addresses[MAX_PROCESSES];
    size_t pss_kib[MAX_PROCESSES];
} * board;

static size_t processes, bytes, rounds;

static void check(int status)
{
    if (status < 0)
        errx(1, "%s", weft_last_error());
}

static void on_completion(void *pending, const struct weft_completion *done)
{
    if (done->kind == WEFT_EVENT)
        return;
    if (done->status != WEFT_OK)
        errx(1, "%s", done->error);
    --*(size_t *)pending;
}

/* Waits until every process has got to the nth meeting. */
static void meet(struct weft_ep *ep, size_t nth)
{
    board->arrivals++;
    while (board->arrivals < nth * processes)
        check(weft_ep_wait(ep, 10));
}

static size_t own_pss_kib(void)
{
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    char line[256];

    while (file && fgets(line, sizeof(line), file)) {
        if (strncmp(line, "Pss:", 4) == 0) {
            fclose(file);
            return strtoul(line + 4, NULL, 10);
        }
    }
    errx(1, "cannot read the PSS");
}

static void take_part(size_t rank)
{
    size_t pending = 0;
    struct weft_ep_attr attr = {.size = sizeof(attr), .sink = on_completion, .sink_arg = &pending};
    char *out = map_memory(bytes, MAP_PRIVATE), *in = map_memory(bytes, MAP_PRIVATE);
    weft_peer_t peers[MAX_PROCESSES] = {0};
    struct weft_context *context;
    struct weft_ep *ep;

    check(weft_context_open(NULL, &context));
    check(weft_ep_open(context, &attr, &ep));
    weft_ep_address(ep, &board->addresses[rank]);
    meet(ep, 1);
    for (size_t i = 1; i < processes; i++)
        check(weft_peer_insert(ep, &board->addresses[(rank + i) % processes], NULL, &peers[i]));
    for (size_t round = 0; round < rounds; round++) {
        for (size_t i = 1; i < processes; i++) {
            pending += 2;
            check(weft_recv(ep, peers[i], in, bytes, round, 0, WEFT_TAGGED, NULL));
            check(weft_send(ep, peers[i], out, bytes, round, 0, WEFT_TAGGED, NULL));
        }
        while (pending)
            check(weft_ep_wait(ep, -1));
    }
    meet(ep, 2);
    board->pss_kib[rank] = own_pss_kib();
    meet(ep, 3);
    check(weft_ep_close(ep));
    check(weft_context_close(context));
}

int main(int argc, char **argv)
{
    size_t total = 0, largest = 0;
    int status;

    if (argc != 4)
        errx(2, "usage: all_to_all PROCESSES BYTES ROUNDS");
    processes = parse_count(argv[1], MAX_PROCESSES);
    bytes = parse_count(argv[2], 1 << 30);
    rounds = parse_count(argv[3], 1 << 20);
    board = map_memory(sizeof(*board), MAP_SHARED);
    for (size_t rank = 0; rank < processes; rank++) {
        pid_t child = fork();

        if (child < 0)
            err(1, "cannot start process %zu", rank);
        if (child == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            take_part(rank);
            return 0;
        }
    }
    while (wait(&status) > 0)
        if (status)
            errx(1, "a process failed");
    for (size_t rank = 0; rank < processes; rank++) {
        total += board->pss_kib[rank];
        largest = board->pss_kib[rank] > largest ? board->pss_kib[rank] : largest;
    }
    printf("%zu %zu\n", total / processes, largest);
    return 0;
}
