/* The faults that the keys ask for, and peers that die. */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "node.h"

TestSuite(faults, .timeout = TEST_TIMEOUT_S);

/* Sends a queue's worth of numbered packets, and notes the order in which they arrive. */
static void record_arrivals(uint8_t order[NODE_DEPTH])
{
    ibv_wr_start(alice.qp);
    for (int i = 0; i < NODE_DEPTH; i++) {
        alice.memory[i] = i;
        post_receive(&bob, i, slice(&bob, i, 1));
        build(&alice, (struct work){.opcode = IBV_WR_SEND, .local = slice(&alice, i, 1)});
    }
    cr_assert_eq(ibv_wr_complete(alice.qp), 0);
    for (int i = 0; i < NODE_DEPTH; i++)
        cr_assert_eq(await(&alice).vendor, STATUS_OK);
    for (int i = 0; i < NODE_DEPTH; i++)
        order[i] = bob.memory[await(&bob).wr_id];
}

Test(faults, reordering_delivers_each_packet_once_in_an_order_that_the_seed_fixes)
{
    uint8_t first[NODE_DEPTH], second[NODE_DEPTH];
    uint64_t seen = 0;

    open_pair("seed=5", "");
    record_arrivals(first);
    cr_assert_arr_eq(first, alice.memory, NODE_DEPTH, "in order unless asked");

    change(alice.device, "reorder=yes");
    record_arrivals(first);
    cr_assert_arr_neq(first, alice.memory, NODE_DEPTH);
    for (int i = 0; i < NODE_DEPTH; i++)
        seen |= 1ULL << first[i];
    cr_assert_eq(seen, UINT64_MAX);

    start_qp(&alice, 0, 3);
    record_arrivals(second);
    cr_assert_arr_eq(first, second, NODE_DEPTH);
}

Test(faults, another_seed_gives_another_order)
{
    uint8_t first[NODE_DEPTH], second[NODE_DEPTH];

    open_pair("reorder=yes,seed=1", "");
    record_arrivals(first);
    node_close(&alice);
    node_open(&alice, "reorder=yes,seed=2");
    meet(&alice, &bob);
    record_arrivals(second);
    cr_assert_arr_neq(first, second, NODE_DEPTH);
}

Test(faults, reordered_packets_arrive_with_no_further_call)
{
    open_pair("reorder=yes", "");
    for (int i = 0; i < NODE_DEPTH; i++) {
        post_receive(&bob, i, slice(&bob, i, 1));
        alice.memory[0] = 1;
        cr_assert_eq(post(&alice, sending(1)), 0);
    }
    for (int waited_ms = 0; waited_ms < 30000 && memchr(bob.memory, 0, NODE_DEPTH); waited_ms++)
        usleep(1000);
    cr_assert_null(memchr(bob.memory, 0, NODE_DEPTH));
}

static int count_bounces(int packets)
{
    int bounces = 0;

    for (int i = 0; i < packets; i++) {
        post_receive(&bob, 0, slice(&bob, 0, 8));
        while (status_of(sending(8)) == STATUS_RNR)
            bounces++;
        await(&bob);
    }
    return bounces;
}

Test(faults, rnr_percent_bounces_that_share_unless_the_qp_retries_for_ever)
{
    open_pair("", "rnr_percent=20");
    int bounces = count_bounces(800);
    cr_assert(bounces > 150 && bounces < 250, "%d of %d bounced", bounces, bounces + 800);

    start_qp(&alice, 0, RNR_RETRY_FOREVER);
    cr_assert_eq(count_bounces(100), 0);
}

Test(faults, a_silent_device_times_requests_out_both_ways)
{
    open_pair("timeout_ms=50", "unreachable=yes,timeout_ms=0");
    double start = seconds_now();
    cr_assert_eq(status_of(sending(8)), STATUS_UNREACHABLE);
    cr_assert_geq(seconds_now() - start, 0.05);

    change(bob.device, "unreachable=no,unresponsive=yes");
    cr_assert_eq(status_of(rdma(IBV_WR_RDMA_READ, 8)), STATUS_UNRESPONSIVE);
    post(&bob, (struct work){.opcode = IBV_WR_SEND, .local = slice(&bob, 0, 8)});
    cr_assert_eq(await(&bob).status, IBV_WC_RESP_TIMEOUT_ERR);

    change(bob.device, "unresponsive=no,unresponsive_after=2");
    cr_assert_eq(status_of(rdma(IBV_WR_RDMA_READ, 8)), STATUS_OK);
    cr_assert_eq(status_of(rdma(IBV_WR_RDMA_READ, 8)), STATUS_OK);
    cr_assert_eq(status_of(rdma(IBV_WR_RDMA_READ, 8)), STATUS_UNRESPONSIVE);
}

Test(faults, fail_next_ends_one_request_with_any_status)
{
    open_pair("fail_next=16", "");
    post(&alice, rdma(IBV_WR_RDMA_READ, 8));

    struct completion got = await(&alice);
    cr_assert(got.vendor == 16 && got.status == IBV_WC_GENERAL_ERR);
    cr_assert_eq(status_of(rdma(IBV_WR_RDMA_READ, 8)), STATUS_OK);
}

Test(faults, the_first_generation_shares_reads_only_with_itself)
{
    open_pair("part=0xefa0", "part=0xefa1");
    cr_assert_eq(status_of(rdma(IBV_WR_RDMA_READ, 8)), STATUS_UNSUPPORTED);
}

/* Opens bob in a process that then stops itself, and copies what alice must know of him. */
static pid_t open_remote_bob(void)
{
    static struct ibv_mr mr;
    int ends[2], status;

    cr_assert_eq(pipe(ends), 0);
    bob.device = plug("max_mr=1");
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        node_start(&bob);
        meet(&bob, &alice);
        fill_pattern(bob.memory, 100, 3);
        if (write(ends[1], &bob.gid, sizeof(bob.gid)) > 0 && write(ends[1], bob.mr, sizeof(mr)) > 0)
            raise(SIGSTOP);
        _exit(1);
    }
    cr_assert(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
    cr_assert(read(ends[0], &bob.gid, sizeof(bob.gid)) > 0 && read(ends[0], &mr, sizeof(mr)) > 0);
    bob.mr = &mr;
    meet(&alice, &bob);
    return child;
}

Test(faults, a_stopped_process_can_be_read_and_a_killed_one_loses_its_qp_and_keys)
{
    node_open(&alice, "");
    pid_t child = open_remote_bob();
    cr_assert_eq(status_of(rdma(IBV_WR_RDMA_READ, 100)), STATUS_OK);
    cr_assert(has_pattern(alice.memory, 100, 3));

    kill(child, SIGKILL);
    waitid(P_PID, child, &(siginfo_t){0}, WEXITED | WNOWAIT);
    cr_assert_eq(status_of(sending(8)), STATUS_NO_SUCH_QP, "even before its parent reaps it");
    waitpid(child, NULL, 0);

    /* The device's only registration and its first QP number are free again. */
    node_start(&bob);
    cr_assert_eq(bob.qp->qp_base.qp_num, 0);
}

Test(faults, a_forked_child_cannot_take_its_parents_objects_with_it)
{
    open_pair("", "");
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
