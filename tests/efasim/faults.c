/* The faults that the keys ask for, and peers that die. */
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "station.h"

SUITE(faults);

/* Sends a queue's worth of numbered packets, and notes the order in which they arrive. */
static void record_arrivals(uint8_t order[STATION_DEPTH])
{
    ibv_wr_start(alice.qp);
    for (int i = 0; i < STATION_DEPTH; i++) {
        alice.memory[i] = i;
        post_receive(&bob, i, slice(&bob, i, 1));
        build(&alice, (struct work){.opcode = IBV_WR_SEND, .local = slice(&alice, i, 1)});
    }
    cr_assert_eq(ibv_wr_complete(alice.qp), 0);
    for (int i = 0; i < STATION_DEPTH; i++)
        cr_assert_eq(next_completion(&alice).vendor, STATUS_OK);
    for (int i = 0; i < STATION_DEPTH; i++)
        order[i] = bob.memory[next_completion(&bob).wr_id];
}

Test(faults, reordering_delivers_each_packet_once_in_an_order_that_the_seed_fixes)
{
    uint8_t first[STATION_DEPTH], second[STATION_DEPTH];
    uint64_t seen = 0;

    open_stations("seed=5", "");
    record_arrivals(first);
    cr_assert_arr_eq(first, alice.memory, STATION_DEPTH, "in order unless asked");

    change(alice.device, "reorder=yes");
    record_arrivals(first);
    cr_assert_arr_neq(first, alice.memory, STATION_DEPTH);
    for (int i = 0; i < STATION_DEPTH; i++)
        seen |= 1ULL << first[i];
    cr_assert_eq(seen, UINT64_MAX);

    start_qp(&alice, 0, 3);
    record_arrivals(second);
    cr_assert_arr_eq(first, second, STATION_DEPTH);
}

Test(faults, another_seed_gives_another_order)
{
    uint8_t first[STATION_DEPTH], second[STATION_DEPTH];

    open_stations("reorder=yes,seed=1", "");
    record_arrivals(first);
    station_close(&alice);
    station_open(&alice, "reorder=yes,seed=2");
    meet(&alice, &bob);
    record_arrivals(second);
    cr_assert_arr_neq(first, second, STATION_DEPTH);
}

Test(faults, reordered_packets_arrive_with_no_further_call)
{
    open_stations("reorder=yes", "");
    for (int i = 0; i < STATION_DEPTH; i++) {
        post_receive(&bob, i, slice(&bob, i, 1));
        alice.memory[0] = 1;
        cr_assert_eq(post(&alice, sending(1)), 0);
    }
    for (int waited_ms = 0; waited_ms < 30000 && memchr(bob.memory, 0, STATION_DEPTH); waited_ms++)
        usleep(1000);
    cr_assert_null(memchr(bob.memory, 0, STATION_DEPTH));
}

static int count_bounces(int packets)
{
    int bounces = 0;

    for (int i = 0; i < packets; i++) {
        post_receive(&bob, 0, slice(&bob, 0, 8));
        while (status_of(sending(8)) == STATUS_RNR)
            bounces++;
        next_completion(&bob);
    }
    return bounces;
}

Test(faults, rnr_percent_bounces_that_share_unless_the_qp_retries_for_ever)
{
    open_stations("", "rnr_percent=20");
    int bounces = count_bounces(800);
    cr_assert(bounces > 150 && bounces < 250, "%d of %d bounced", bounces, bounces + 800);

    start_qp(&alice, 0, RNR_RETRY_FOREVER);
    cr_assert_eq(count_bounces(100), 0);
}

Test(faults, a_silent_device_times_requests_out_both_ways)
{
    open_stations("timeout_ms=50", "unreachable=yes,timeout_ms=0");
    uint64_t start = now_ms();
    cr_assert_eq(status_of(sending(8)), STATUS_UNREACHABLE);
    cr_assert_geq(now_ms() - start, 50);

    change(bob.device, "unreachable=no,unresponsive=yes");
    cr_assert_eq(status_of(rdma(IBV_WR_RDMA_READ, 8)), STATUS_UNRESPONSIVE);
    post(&bob, (struct work){.opcode = IBV_WR_SEND, .local = slice(&bob, 0, 8)});
    cr_assert_eq(next_completion(&bob).status, IBV_WC_RESP_TIMEOUT_ERR);

    change(bob.device, "unresponsive=no,unresponsive_after=2");
    cr_assert_eq(status_of(rdma(IBV_WR_RDMA_READ, 8)), STATUS_OK);
    cr_assert_eq(status_of(rdma(IBV_WR_RDMA_READ, 8)), STATUS_OK);
    cr_assert_eq(status_of(rdma(IBV_WR_RDMA_READ, 8)), STATUS_UNRESPONSIVE);
}

Test(faults, fail_next_ends_one_request_with_any_status)
{
    open_stations("fail_next=16", "");
    post(&alice, rdma(IBV_WR_RDMA_READ, 8));

    struct completion got = next_completion(&alice);
    cr_assert(got.vendor == 16 && got.status == IBV_WC_GENERAL_ERR);
    cr_assert_eq(status_of(rdma(IBV_WR_RDMA_READ, 8)), STATUS_OK);
}

Test(faults, the_first_generation_shares_reads_only_with_itself)
{
    open_stations("part=0xefa0", "part=0xefa1");
    cr_assert_eq(status_of(rdma(IBV_WR_RDMA_READ, 8)), STATUS_UNSUPPORTED);
}

static void be_bob(struct child *parent, void *unused)
{
    station_start(&bob);
    meet(&bob, &alice);
    pattern_fill(bob.memory, 100, 3);
    child_tell(parent, &bob.gid, sizeof(bob.gid));
    child_tell(parent, bob.mr, sizeof(*bob.mr));
    raise(SIGSTOP);
}

/* Opens bob in a process that then stops, and copies what alice must know of him. */
static pid_t open_remote_bob(void)
{
    static struct ibv_mr mr;
    int status;

    bob.device = plug("max_mr=1");
    struct child child = child_start(be_bob, NULL);
    child_hear(&child, &bob.gid, sizeof(bob.gid));
    child_hear(&child, &mr, sizeof(mr));
    cr_assert(waitpid(child.pid, &status, WUNTRACED) == child.pid && WIFSTOPPED(status));
    bob.mr = &mr;
    meet(&alice, &bob);
    return child.pid;
}

Test(faults, a_stopped_process_can_be_read_and_a_killed_one_loses_its_qp_and_keys)
{
    station_open(&alice, "");
    pid_t child = open_remote_bob();
    cr_assert_eq(status_of(rdma(IBV_WR_RDMA_READ, 100)), STATUS_OK);
    require_pattern(alice.memory, 100, 3);

    kill(child, SIGKILL);
    waitid(P_PID, child, &(siginfo_t){0}, WEXITED | WNOWAIT);
    cr_assert_eq(status_of(sending(8)), STATUS_NO_SUCH_QP, "even before its parent reaps it");
    waitpid(child, NULL, 0);

    /* The device's only registration and its first QP number are free again. */
    station_start(&bob);
    cr_assert_eq(bob.qp->qp_base.qp_num, 0);
}

Test(faults, a_forked_child_cannot_take_its_parents_objects_with_it)
{
    open_stations("", "");
    pid_t child = fork();
    if (child == 0) {
        ibv_destroy_qp(&bob.qp->qp_base);
        ibv_dereg_mr(bob.mr);
        ibv_destroy_ah(bob.ah);
        _exit(ibv_close_device(bob.context));
    }
    waitpid(child, NULL, 0);
    cr_assert_eq(status_of(rdma(IBV_WR_RDMA_READ, 8)), STATUS_OK);
}
