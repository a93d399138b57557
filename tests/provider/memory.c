/* Reads, writes and atomics. */
#include "site.h"

SUITE(memory);

static void open_delivering(void)
{
    sites_open((struct plan){.transmit_flags = FI_DELIVERY_COMPLETE}, (struct plan){0});
}

SITES_TEST(memory, what_is_written_reads_back)
{
    FOR_EACH_HARDWARE
    {
        open_delivering();
        struct exposed far = expose(b, 2 * MIB);
        for (size_t length = 1; length <= 2 * MIB; length *= 8)
            write_and_read_back(a, far, length);
    }
}

SITES_TEST(memory, a_write_with_data_has_an_entry_at_the_target)
{
    open_delivering();
    struct exposed far = expose(b, 8);
    posted(fi_writedata(a->ep, "abcd", 4, NULL, 7, a->peer, far.address, far.key, a));
    struct entry arrived = expect_entry(b, NULL);
    require_eq(arrived.fi.flags, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
    require(arrived.fi.data == 7 && arrived.fi.len == 4);
    expect_entry(a, a);
    posted(fi_inject_writedata(a->ep, "efg", 4, 8, a->peer, far.address + 4, far.key));
    require_eq(expect_entry(b, NULL).fi.data, 8);
    require_text(far.bytes, "abcdefg");
    require_quiet(a);
}

SITES_TEST(memory, vectors_meet_several_ranges)
{
    char back[] = "......";

    open_delivering();
    struct exposed one = expose(b, 8), other = expose(b, 8);
    struct iovec out[] = {{"a", 1}, {"bcde", 4}}, in[] = {{back + 3, 3}, {back, 2}};
    struct fi_rma_iov ranges[] = {{one.address, 2, one.key}, {other.address, 3, other.key}};
    struct fi_msg_rma message = {out, NULL, 2, a->peer, ranges, 2, a};
    posted(fi_writemsg(a->ep, &message, FI_DELIVERY_COMPLETE));
    expect_entry(a, a);
    require(strcmp(one.bytes, "ab") == 0 && strcmp(other.bytes, "cde") == 0);
    message.msg_iov = in;
    posted(fi_readmsg(a->ep, &message, 0));
    expect_entry(a, a);
    require_text(back, "de.abc");
    message.rma_iov_count = a->info->tx_attr->rma_iov_limit + 1;
    require_code(fi_readmsg(a->ep, &message, 0), -FI_EINVAL);
}

SITES_TEST(memory, access_ends_at_the_rights_the_range_and_the_close)
{
    char *bytes = test_alloc(8), in[9];
    uint64_t address = (uintptr_t)bytes;
    struct fid_mr *mr;

    open_delivering();
    require_done(fi_mr_reg(b->domain, bytes, 8, FI_REMOTE_READ, 0, 0, 0, &mr, NULL));
    uint64_t key = fi_mr_key(mr);
    posted(fi_read(a->ep, in, 8, NULL, a->peer, address, key, a));
    expect_entry(a, a);
    posted(fi_write(a->ep, "x", 1, NULL, a->peer, address, key, a));
    require_eq(expect_error(a, a, FI_EACCES).fi.flags, FI_RMA | FI_WRITE);
    posted(fi_read(a->ep, in, 9, NULL, a->peer, address, key, a));
    expect_error(a, a, FI_EACCES);
    require_done(fi_close(&mr->fid));
    posted(fi_read(a->ep, in, 8, NULL, a->peer, address, key, a));
    expect_error(a, a, FI_EACCES);
    require(all_zero(bytes, 8));
}

static int register_as(void *bytes, size_t length, uint64_t key, struct fid_mr **mr)
{
    return fi_mr_reg(b->domain, bytes, length, FI_REMOTE_READ | FI_REMOTE_WRITE, 0, key, 0, mr,
                     NULL);
}

SITES_TEST(memory, chosen_keys_go_with_offsets)
{
    const struct plan plan = {.chosen_keys = true, .transmit_flags = FI_DELIVERY_COMPLETE};
    const size_t size = 2 * MIB + 8;
    struct fid_mr *mr, *other;

    FOR_EACH_HARDWARE
    {
        uint64_t *words = test_alloc(size), one = 1, old = 9;
        sites_open(plan, plan);
        require_eq(b->info->domain_attr->mr_mode, 0);
        require_done(register_as(words, size, 0, &mr));
        require_eq(fi_mr_key(mr), 0);
        require_code(register_as(words, 8, 0, &other), -FI_ENOKEY);
        require_code(register_as(words, 8, UINT64_C(1) << 32, &other), -FI_EKEYREJECTED);
        for (size_t length = 1; length <= 2 * MIB; length *= 8)
            write_and_read_back(a, (struct exposed){words + 1, 8, 0}, length);
        posted(
            fi_fetch_atomic(a->ep, &one, 1, NULL, &old, NULL, a->peer, 0, 0, FI_UINT64, FI_SUM, a));
        expect_entry(a, a);
        require(old == 0 && words[0] == 1);

        const uint64_t refused[][2] = {
            {size - 7, 0}, {(uintptr_t)words, 0}, {0, 1}, {0, UINT64_C(1) << 32}};
        for (size_t i = 0; i < COUNT(refused); i++) {
            posted(fi_write(a->ep, &old, 8, NULL, a->peer, refused[i][0], refused[i][1], a));
            expect_error(a, a, FI_EACCES);
        }
        require_done(fi_close(&mr->fid));
        require_done(register_as(&old, 8, 0, &mr));
        write_and_read_back(a, (struct exposed){&old, 0, 0}, 8);
        require_eq(words[0], 1);
        require_done(fi_close(&mr->fid));
    }
}

SITES_TEST(memory, remote_accesses_are_counted_at_every_size)
{
    struct fi_cntr_attr attr = {.wait_obj = FI_WAIT_UNSPEC};
    struct fid_cntr *counter;
    struct fid_mr *mr;

    FOR_EACH_HARDWARE
    {
        uint64_t *words = test_alloc(2 * MIB), one = 1, old, rounds = 0;
        sites_open((struct plan){.transmit_flags = FI_DELIVERY_COMPLETE},
                   (struct plan){.caps = FI_RMA_EVENT});
        require_done(register_as(words, 2 * MIB, 0, &mr));
        require_done(fi_cntr_open(b->domain, &attr, &counter, NULL));
        require_done(fi_mr_bind(mr, &counter->fid, FI_REMOTE_WRITE));
        struct exposed far = {words, (uintptr_t)words, fi_mr_key(mr)};
        for (size_t length = 1; length <= 2 * MIB; length *= 8, rounds++)
            write_and_read_back(a, far, length);
        write_and_read_back(a, expose(b, 8), 8);
        posted(fi_fetch_atomic(a->ep, &one, 1, NULL, &old, NULL, a->peer, far.address, far.key,
                               FI_UINT64, FI_SUM, a));
        expect_entry(a, a);
        posted(fi_write(a->ep, &one, 8, NULL, a->peer, far.address - 1, far.key, a));
        expect_error(a, a, FI_EACCES);
        require_eq(fi_cntr_read(b->written_by_peers), rounds + 1);
        require_eq(fi_cntr_read(b->read_by_peers), rounds + 2);
        require_eq(fi_cntr_read(counter), rounds + 1);
        require_quiet(b);

        /* Nothing but the wait drives the target. */
        b->away = true;
        posted(fi_inject_write(a->ep, &one, 8, a->peer, far.address, far.key));
        require_done(fi_cntr_wait(counter, rounds + 2, PATIENCE_MS));
        require_eq(words[0], 1);
        require_code(fi_close(&counter->fid), -FI_EBUSY);
        require_done(fi_close(&mr->fid));
        require_done(fi_close(&counter->fid));
    }
}

SITES_TEST(memory, atomics_write_fetch_and_compare)
{
    open_delivering();
    struct exposed far = expose(b, 2 * sizeof(int32_t));
    int32_t *target = far.bytes, operands[] = {5, -7}, compare[] = {10, 0}, old[2];

    posted(fi_atomic(a->ep, operands, 2, NULL, a->peer, far.address, far.key, FI_INT32, FI_SUM, a));
    require_eq(expect_entry(a, a).fi.flags, FI_ATOMIC | FI_WRITE);
    posted(fi_fetch_atomic(a->ep, operands, 2, NULL, old, NULL, a->peer, far.address, far.key,
                           FI_INT32, FI_SUM, a));
    require_eq(expect_entry(a, a).fi.flags, FI_ATOMIC | FI_READ);
    require(old[0] == 5 && old[1] == -7);
    posted(fi_compare_atomic(a->ep, operands, 2, NULL, compare, NULL, old, NULL, a->peer,
                             far.address, far.key, FI_INT32, FI_CSWAP, a));
    expect_entry(a, a);
    require(old[0] == 10 && old[1] == -14 && target[0] == 5 && target[1] == -14);
    posted(fi_fetch_atomic(a->ep, NULL, 2, NULL, old, NULL, a->peer, far.address, far.key, FI_INT32,
                           FI_ATOMIC_READ, a));
    expect_entry(a, a);
    require(old[0] == 5 && old[1] == -14);
}

SITES_TEST(memory, atomic_vectors_are_gathered_and_scattered)
{
    uint16_t operands[] = {7, 8, 9}, compare[] = {3, 1, 0}, old[4] = {0};
    struct fi_ioc from[] = {{operands, 1}, {operands + 1, 2}};
    struct fi_ioc against[] = {{compare + 1, 2}, {compare, 1}}, to[] = {{old + 3, 1}, {old, 2}};

    open_delivering();
    struct exposed far = expose(b, sizeof operands);
    uint16_t *target = memcpy(far.bytes, (uint16_t[]){1, 2, 3}, sizeof operands);
    posted(fi_compare_atomicv(a->ep, from, NULL, 2, against, NULL, 2, to, NULL, 2, a->peer,
                              far.address, far.key, FI_UINT16, FI_CSWAP, to));
    expect_entry(a, to);
    require(target[0] == 7 && target[1] == 2 && target[2] == 9);
    require(old[3] == 1 && old[0] == 2 && old[1] == 3 && old[2] == 0);

    posted(fi_fetch_atomicv(a->ep, from, NULL, 2, to, NULL, 2, a->peer, far.address, ~far.key,
                            FI_UINT16, FI_SUM, to));
    expect_error(a, to, FI_EACCES);
    require_eq(old[3], 1);
}

static ssize_t try_atomic(struct exposed far, uint64_t family, int type, int op, size_t count)
{
    static _Alignas(16) uint8_t zeros[2 * WEFT_MAX_ATOMIC], old[2 * WEFT_MAX_ATOMIC];

    if (family == FI_COMPARE_ATOMIC)
        return fi_compare_atomic(a->ep, zeros, count, NULL, zeros, NULL, old, NULL, a->peer,
                                 far.address, far.key, type, op, a);
    if (family == FI_FETCH_ATOMIC)
        return fi_fetch_atomic(a->ep, zeros, count, NULL, old, NULL, a->peer, far.address, far.key,
                               type, op, a);
    return fi_atomic(a->ep, zeros, count, NULL, a->peer, far.address, far.key, type, op, a);
}

static bool query_is_truthful(struct exposed far, uint64_t family, int type, int op)
{
    struct fi_atomic_attr attr;

    test_case("family %#lx, datatype %d, operation %d", family, type, op);
    if (fi_query_atomic(a->domain, type, op, &attr, family)) {
        require_code(try_atomic(far, family, type, op, 1), -FI_EOPNOTSUPP);
        return false;
    }
    require_code(try_atomic(far, family, type, op, attr.count + 1), -FI_EMSGSIZE);
    posted(try_atomic(far, family, type, op, attr.count));
    expect_entry(a, a);
    return true;
}

SITES_TEST(memory, the_atomics_that_are_called_valid_are_those_that_work)
{
    const uint64_t families[] = {0, FI_FETCH_ATOMIC, FI_COMPARE_ATOMIC};
    const unsigned on_integers[] = {11, 12, 7};
    size_t count;

    open_delivering();
    struct exposed far = expose(b, WEFT_MAX_ATOMIC);
    for (size_t i = 0; i < COUNT(families); i++) {
        for (int type = 0; type <= FI_UINT128 + 1; type++) {
            unsigned valid = 0;
            for (int op = 0; op <= FI_MSWAP + 1; op++)
                valid += query_is_truthful(far, families[i], type, op);
            require(type > FI_UINT64 || valid == on_integers[i]);
        }
    }
    require_done(fi_atomicvalid(a->ep, FI_DOUBLE, FI_SUM, &count));
    require_eq(count, WEFT_MAX_ATOMIC / sizeof(double));
    require_code(fi_fetch_atomicvalid(a->ep, FI_DOUBLE, FI_BXOR, &count), -FI_EOPNOTSUPP);
    require_code(fi_compare_atomicvalid(a->ep, FI_INT8, FI_SUM, &count), -FI_EOPNOTSUPP);
}
