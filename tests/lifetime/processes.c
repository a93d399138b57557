/* Living among other processes: forks, and more of them than there are cores. */
#include "../suite/suite.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

SUITE(processes);

static size_t descriptors_kept_on_exec(void)
{
    size_t count = 0;
    for (int fd = 0; fd < 1024; fd++)
        count += fcntl(fd, F_GETFD) == 0;
    return count;
}

TEST(processes, forking_in_mid_read_harms_nothing)
{
    size_t kept = descriptors_kept_on_exec();
    struct pair pair = pair_on(route_named("longread"), NULL, NULL);
    void *target = test_alloc(32 * MIB);
    int status;

    op_t recv = start_recv(pair.b, pair.to_a, target, 32 * MIB, 0, 0);
    op_t send = start_send(pair.a, pair.to_b, pattern_alloc(32 * MIB, 2), 32 * MIB, 0, 0);
    pump();
    require_eq(descriptors_kept_on_exec(), kept);
    require(system("true") == 0);
    pid_t child = fork();
    if (child == 0)
        exit(0);
    require(waitpid(child, &status, 0) == child && WIFEXITED(status));

    await_ok(pair.a, send);
    await_ok(pair.b, recv);
    require_pattern(target, 32 * MIB, 2);
    exchange(&pair, 8);
    require_quiet(&pair);
}

static void sleep_on(struct child *parent, void *unused)
{
    pause();
}

TEST(processes, a_forked_child_does_not_hide_that_an_endpoint_closed)
{
    struct pair pair = pair_open(NULL, NULL);
    struct node *latecomer = node_open(NULL);

    pair_greet(&pair);
    struct child child = child_start(sleep_on, NULL);
    op_t recv = start_recv(pair.a, pair.to_b, NULL, 0, 0, 0);
    node_close_ep(pair.b);
    await_status(pair.a, recv, WEFT_ERR_PEER_LOST);
    op_t send = start_send(latecomer, node_connect(latecomer, pair.b), "x", 1, 0, WEFT_DELIVERY);
    await_status(latecomer, send, WEFT_ERR_UNREACHABLE);
    child_kill(&child);
}

/* ---- A token around a ring ---- */

enum {
    MEMBERS = 8,
    LAPS = 200
};

static void use_two_cores(void)
{
    cpu_set_t cores;

    require(sched_getaffinity(0, sizeof(cores), &cores) == 0);
    for (int core = 0; CPU_COUNT(&cores) > 2; core++)
        CPU_CLR(core, &cores);
    require(sched_setaffinity(0, sizeof(cores), &cores) == 0);
}

static void block_for(struct node *node, op_t op)
{
    while (!untaken(node))
        require(weft_ep_wait(node->ep, PATIENCE_MS) > 0);
    await_ok(node, op);
}

static void pass_the_token(struct child *parent, void *wait_mode)
{
    struct node *node = node_open(SETTINGS(wait_mode));
    weft_peer_t next = child_connect(parent, node);
    uint64_t place, token = 0;

    require(read(parent->fd, &place, sizeof(place)) == sizeof(place));
    clock_t before = clock();
    for (uint64_t lap = 0; lap < LAPS; lap++) {
        if (place > 0 || lap > 0)
            block_for(node, start_recv(node, WEFT_ANY_PEER, &token, sizeof(token), 0, 0));
        require_eq(token++, lap * MEMBERS + place);
        block_for(node, start_send(node, next, &token, sizeof(token), 0, 0));
    }
    clock_t used = clock() - before;
    child_tell(parent, &used, sizeof(used));
    require(read(parent->fd, &place, 1) == 1);
}

/* Returns the processor time of one hop, in microseconds. */
static uint64_t run_ring(const char *wait_mode)
{
    struct child members[MEMBERS];
    struct weft_address addresses[MEMBERS];
    clock_t total = 0, used;

    use_two_cores();
    for (size_t i = 0; i < MEMBERS; i++) {
        members[i] = child_start(pass_the_token, (void *)wait_mode);
        child_hear(&members[i], &addresses[i], sizeof(*addresses));
    }
    for (uint64_t i = 0; i < MEMBERS; i++) {
        child_tell(&members[i], &addresses[(i + 1) % MEMBERS], sizeof(*addresses));
        child_tell(&members[i], &i, sizeof(i));
    }
    for (size_t i = 0; i < MEMBERS; i++) {
        require(read(members[i].fd, &used, sizeof(used)) == sizeof(used));
        total += used;
    }
    for (size_t i = 0; i < MEMBERS; i++) {
        child_tell(&members[i], "", 1);
        child_join(&members[i]);
    }
    return (uint64_t)total * 1000000 / CLOCKS_PER_SEC / (MEMBERS * LAPS);
}

/* Processor time, unlike the time of day, does not depend on what else the machine is doing.
 * Waiters that spin would burn several milliseconds of it on each hop. */
TEST(processes, a_hop_among_sleepers_costs_no_time_slice)
{
    uint64_t hop_us = run_ring("wait.mode=sleep");
    require(hop_us < 1000, "a hop takes %d us of processor time", (int)hop_us);
}

TEST(processes, yielders_pass_the_token_too)
{
    run_ring("wait.mode=yield");
}
