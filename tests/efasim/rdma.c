/* Reads and writes: keys, bounds, rights, immediates, and memory that goes away. */
#include <linux/capability.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "station.h"

#define LARGE (64 << 20) /* above any size that malloc serves from its heap */

static void open_plain_pair(void)
{
    open_stations("max_rdma_size=32768", "");
}

TestSuite(rdma, .init = open_plain_pair, .timeout = 180);

Test(rdma, a_read_completes_as_a_send_and_a_write_as_a_write)
{
    pattern_fill(bob.memory, 30001, 1);
    post(&alice, rdma(IBV_WR_RDMA_READ, 30001));
    struct completion got = next_completion(&alice);
    cr_assert(got.status == IBV_WC_SUCCESS && got.opcode == IBV_WC_SEND && got.length == 0);
    require_pattern(alice.memory, 30001, 1);

    pattern_fill(alice.memory, 30001, 2);
    post(&alice, rdma(IBV_WR_RDMA_WRITE, 30001));
    cr_assert_eq(next_completion(&alice).opcode, IBV_WC_RDMA_WRITE);
    require_pattern(bob.memory, 30001, 2);
    cr_assert_not(try_poll(&bob, &got));
}

Test(rdma, a_refused_write_changes_nothing)
{
    struct work past_end = rdma(IBV_WR_RDMA_WRITE, 8), before = past_end, read_only = past_end,
                stale = past_end, foreign = past_end;
    struct ibv_mr *readable = ibv_reg_mr(bob.pd, bob.memory, 8, IBV_ACCESS_REMOTE_READ);
    struct ibv_mr *closed = ibv_reg_mr(bob.pd, bob.memory, 8, ALL_ACCESS);

    past_end.remote += STATION_MEMORY - 7;
    before.remote--;
    read_only.rkey = readable->rkey;
    foreign.rkey = alice.mr->rkey;
    foreign.remote = (uintptr_t)alice.memory;
    stale.rkey = closed->rkey;
    ibv_dereg_mr(closed);
    struct ibv_mr *successor = ibv_reg_mr(bob.pd, bob.memory, 8, ALL_ACCESS);

    pattern_fill(bob.memory, STATION_MEMORY, 1);
    cr_assert_eq(status_of(past_end), STATUS_BAD_RKEY);
    cr_assert_eq(status_of(before), STATUS_BAD_RKEY);
    cr_assert_eq(status_of(read_only), STATUS_BAD_RKEY);
    cr_assert_eq(status_of(foreign), STATUS_BAD_RKEY);
    cr_assert_eq(status_of(stale), STATUS_BAD_RKEY);
    cr_assert_eq(status_of(rdma(IBV_WR_RDMA_WRITE, 32769)), STATUS_BAD_LENGTH);
    require_pattern(bob.memory, STATION_MEMORY, 1);
    ibv_dereg_mr(readable);
    ibv_dereg_mr(successor);
}

Test(rdma, a_read_needs_a_writable_local_region)
{
    struct ibv_mr *constant = ibv_reg_mr(alice.pd, alice.memory, 8, 0);
    struct work read = rdma(IBV_WR_RDMA_READ, 8);

    read.local.lkey = constant->lkey;
    cr_assert_eq(status_of(read), STATUS_BAD_LKEY);
    ibv_dereg_mr(constant);
}

Test(rdma, the_target_needs_an_address_handle_for_the_initiator)
{
    ibv_destroy_ah(bob.ah);
    cr_assert_eq(status_of(rdma(IBV_WR_RDMA_READ, 8)), STATUS_UNKNOWN_PEER);
    meet(&bob, &alice);
    cr_assert_eq(status_of(rdma(IBV_WR_RDMA_READ, 8)), STATUS_OK);
}

static struct completion write_with_immediate(void)
{
    struct work write = rdma(IBV_WR_RDMA_WRITE_WITH_IMM, 1000);

    write.immediate = 0x01020304;
    pattern_fill(alice.memory, 1000, 1);
    cr_assert_eq(status_of(write), STATUS_OK);

    struct completion got = next_completion(&bob);
    cr_assert(got.opcode == IBV_WC_RECV_RDMA_WITH_IMM && got.flags == IBV_WC_WITH_IMM);
    cr_assert(got.immediate == 0x01020304 && got.length == 1000);
    require_pattern(bob.memory, 1000, 1);
    return got;
}

Test(rdma, an_immediate_uses_up_a_receive)
{
    cr_assert_eq(status_of(rdma(IBV_WR_RDMA_WRITE_WITH_IMM, 8)), STATUS_RNR);
    post_receive(&bob, 9, slice(&bob, 2000, 1));

    struct completion got = write_with_immediate();
    cr_assert(got.wr_id == 9 && !got.unsolicited);
}

Test(rdma, an_unsolicited_immediate_needs_none_but_both_sides_must_agree)
{
    start_qp(&bob, QP_UNSOLICITED_WRITE_RECV, 3);
    cr_assert_eq(status_of(rdma(IBV_WR_RDMA_WRITE_WITH_IMM, 8)), STATUS_FEATURE_MISMATCH);
    cr_assert_eq(status_of(rdma(IBV_WR_RDMA_WRITE, 8)), STATUS_OK);
    start_qp(&alice, QP_UNSOLICITED_WRITE_RECV, 3);

    struct completion got = write_with_immediate();
    cr_assert(got.wr_id == 0 && got.unsolicited);
}

Test(rdma, a_full_completion_queue_drops_immediates_and_tells_nobody)
{
    struct completion completion;
    int kept = 0;

    start_qp(&alice, QP_UNSOLICITED_WRITE_RECV, 3);
    start_qp(&bob, QP_UNSOLICITED_WRITE_RECV, 3);
    for (int i = 0; i < bob.cq->cqe + 10; i++)
        cr_assert_eq(status_of(rdma(IBV_WR_RDMA_WRITE_WITH_IMM, 8)), STATUS_OK);
    while (try_poll(&bob, &completion))
        kept++;
    cr_assert_eq(kept, bob.cq->cqe);
}

Test(rdma, each_registration_counts_against_the_limit_on_locked_memory)
{
    struct __user_cap_header_struct who = {_LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct no_rights[_LINUX_CAPABILITY_U32S_3] = {0};
    /* Both stations have registered their memory, which may straddle one more page. */
    const rlim_t three = 3 * (STATION_MEMORY + (rlim_t)getpagesize());

    change(bob.device, "memlock_kib=0xffffffff");
    if (setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){three, three}) != 0)
        cr_skip_test("the limit on locked memory is lower already");
    cr_assert_eq(syscall(SYS_capset, &who, no_rights), 0);

    struct ibv_mr *third = ibv_reg_mr(bob.pd, bob.memory, STATION_MEMORY, 0);
    cr_assert(third && !ibv_reg_mr(bob.pd, bob.memory, STATION_MEMORY, 0) && errno == ENOMEM);
    ibv_dereg_mr(third);
    third = ibv_reg_mr(bob.pd, bob.memory, STATION_MEMORY, 0);
    cr_assert(third);
    ibv_dereg_mr(third);
}

Test(rdma, registering_takes_time)
{
    change(bob.device, "register_us=5000,pin_ns=1000000");
    const uint64_t start_ms = now_ms();

    ibv_dereg_mr(ibv_reg_mr(bob.pd, bob.memory, STATION_MEMORY, 0));
    cr_assert_geq(now_ms() - start_ms, 2 * 5 + STATION_MEMORY / (uint64_t)getpagesize());
}

static uint32_t status_of_reading(const struct ibv_mr *mr, size_t offset)
{
    struct work read = rdma(IBV_WR_RDMA_READ, 8);

    read.remote = (uintptr_t)mr->addr + offset;
    read.rkey = mr->rkey;
    return status_of(read);
}

static char *map(void *address, size_t length, int flags)
{
    return mmap(address, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1,
                0);
}

Test(rdma, a_key_dies_with_its_pages_though_the_address_is_mapped_again)
{
    const size_t half = 1 << 16;

    for (int way = 0; way < 4; way++) {
        char *memory = map(NULL, 2 * half, 0), *tail = memory + half;
        struct ibv_mr *mr = ibv_reg_mr(bob.pd, memory, 2 * half, ALL_ACCESS);

        cr_assert_eq(status_of_reading(mr, half), STATUS_OK);
        if (way == 0)
            munmap(tail, half);
        if (way == 1)
            cr_assert_eq(mremap(memory, 2 * half, half, 0), memory);
        if (way == 2)
            madvise(tail, half, MADV_DONTNEED);
        else
            cr_assert_eq(map(tail, half, MAP_FIXED), tail);
        cr_assert_eq(status_of_reading(mr, half), STATUS_BAD_RKEY, "way %d", way);
        cr_assert_eq(status_of_reading(mr, half - 8), STATUS_OK, "way %d", way);
        ibv_dereg_mr(mr);
        munmap(memory, 2 * half);
    }
}

Test(rdma, a_key_dies_when_free_unmaps_its_block)
{
    char *block = malloc(LARGE);
    struct ibv_mr *mr = ibv_reg_mr(bob.pd, block, LARGE, ALL_ACCESS);
    bool mapped_by_glibc = mallinfo2().hblkhd >= LARGE;

    free(block);
    block = malloc(LARGE);
    bool is_reused = block == mr->addr;
    uint32_t status = status_of_reading(mr, 0);
    ibv_dereg_mr(mr);
    free(block);

    if (!mapped_by_glibc || !is_reused)
        cr_skip_test("this allocator does not unmap a block and reuse its address");
    cr_assert_eq(status, STATUS_BAD_RKEY);
}
