/* Devices and the objects on them: limits, capabilities and the order of calls. */
#include <stdlib.h>
#include <sys/mman.h>

#include "station.h"

SUITE(objects);

#define assert_refused(call, error)                                                                \
    do {                                                                                           \
        const void *object = (call);                                                               \
        int cause = errno;                                                                         \
        cr_assert_null(object);                                                                    \
        cr_assert_eq(cause, error, "errno is %d", cause);                                          \
    } while (0)

Test(objects, each_capability_has_a_key_and_is_on_by_default)
{
    const uint32_t all = 0x1f;
    const struct {
        const char *settings;
        uint32_t missing;
    } cases[] = {
        {"", 0},
        {"rdma_read=no", CAP_RDMA_READ},
        {"rnr_retry=no", CAP_RNR_RETRY},
        {"sgid=no", CAP_CQ_WITH_SGID},
        {"rdma_write=no", CAP_RDMA_WRITE | CAP_UNSOLICITED_WRITE_RECV},
        {"unsolicited_write_recv=no", CAP_UNSOLICITED_WRITE_RECV},
    };

    for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
        struct ibv_context *context = open_device(plug(cases[i].settings));

        cr_expect_eq(device_caps(context), all & ~cases[i].missing, "%s", cases[i].settings);
        ibv_close_device(context);
    }
}

Test(objects, queries_report_the_keys)
{
    struct ibv_device_attr device;
    struct ibv_port_attr port;

    station_open(&alice, "part=0xefa1,mtu=4096,max_mr=77");
    cr_assert_eq(ibv_query_device(alice.context, &device), 0);
    cr_assert_eq(ibv_query_port(alice.context, 1, &port), 0);
    cr_assert_eq(device.vendor_id, 0x1d0f);
    cr_assert_eq(device.vendor_part_id, 0xefa1);
    cr_assert_eq(device.max_mr, 77);
    cr_assert_eq(port.max_msg_sz, 4096);
    cr_assert_eq(ibv_query_port(alice.context, 2, &port), EINVAL);
}

Test(objects, what_a_missing_capability_would_give_is_refused)
{
    struct ibv_cq_init_attr_ex cq = {.cqe = 16};
    struct efadv_cq_init_attr with_sgid = {.wc_flags = WC_WITH_SGID};

    station_open(&alice, "rdma_read=no,rdma_write=no,sgid=no");
    assert_refused(efadv_create_cq(alice.context, &cq, &with_sgid, sizeof(with_sgid)), EOPNOTSUPP);
    assert_refused(create_qp(&alice, IBV_QP_EX_WITH_RDMA_READ, 0), EOPNOTSUPP);
    assert_refused(create_qp(&alice, IBV_QP_EX_WITH_SEND, QP_UNSOLICITED_WRITE_RECV), EOPNOTSUPP);
    assert_refused(ibv_reg_mr(alice.pd, alice.memory, 8, IBV_ACCESS_REMOTE_READ), EOPNOTSUPP);
}

Test(objects, a_queue_pair_must_fit_the_device)
{
    station_open(&alice, "max_qp=1");
    assert_refused(create_qp(&alice, IBV_QP_EX_WITH_SEND, 0), ENOMEM);

    bob.context = open_device(plug("max_sq_wr=32"));
    bob.pd = ibv_alloc_pd(bob.context);
    bob.cq = ibv_create_cq_ex(bob.context, &(struct ibv_cq_init_attr_ex){.cqe = 16});
    assert_refused(create_qp(&bob, IBV_QP_EX_WITH_SEND, 0), EINVAL);
    cr_assert_null(bob.cq->read_byte_len, "a field that was not asked for has no reader");
}

Test(objects, a_queue_pair_changes_state_only_by_the_book)
{
    const int to_init = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY;
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_RTS, .port_num = 1, .qkey = 0x80000000};

    station_open(&alice, "");
    struct ibv_qp *qp = create_qp(&alice, IBV_QP_EX_WITH_SEND, 0);
    cr_assert_eq(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN), EINVAL);
    attr.qp_state = IBV_QPS_INIT;
    cr_assert_eq(ibv_modify_qp(qp, &attr, to_init), EPERM, "a privileged qkey");
    attr.qkey = 1;
    cr_assert_eq(ibv_modify_qp(qp, &attr, to_init & ~IBV_QP_PORT), EINVAL);
    cr_assert_eq(ibv_modify_qp(qp, &attr, to_init | IBV_QP_RNR_RETRY), EINVAL);
    cr_assert_eq(ibv_modify_qp(qp, &attr, to_init), 0);
    ibv_destroy_qp(qp);
}

Test(objects, an_object_in_use_cannot_be_destroyed)
{
    station_open(&alice, "");
    cr_assert_eq(ibv_dealloc_pd(alice.pd), EBUSY);
    cr_assert_eq(ibv_destroy_cq(ibv_cq_ex_to_cq(alice.cq)), EBUSY);
    cr_assert_eq(ibv_destroy_comp_channel(alice.channel), EBUSY);
    station_close(&alice);
}

Test(objects, registrations_run_out_with_enomem_and_come_back)
{
    station_open(&alice, "max_mr=1");
    assert_refused(ibv_reg_mr(alice.pd, alice.memory, 8, 0), ENOMEM);
    ibv_dereg_mr(alice.mr);
    cr_assert_not_null(alice.mr = ibv_reg_mr(alice.pd, alice.memory, 8, 0));
}

Test(objects, memory_that_cannot_be_pinned_is_refused)
{
    char *page = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    station_open(&alice, "");
    assert_refused(ibv_reg_mr(alice.pd, page, 4096, IBV_ACCESS_LOCAL_WRITE), EFAULT);
    cr_assert_eq(ibv_dereg_mr(ibv_reg_mr(alice.pd, page, 4096, IBV_ACCESS_REMOTE_READ)), 0);
    munmap(page, 4096);
    assert_refused(ibv_reg_mr(alice.pd, page, 4096, 0), EFAULT);
    assert_refused(ibv_reg_mr(alice.pd, alice.memory, 0, 0), EINVAL);
    assert_refused(ibv_reg_mr(alice.pd, alice.memory, 8, IBV_ACCESS_REMOTE_WRITE), EINVAL);
    assert_refused(ibv_reg_mr(alice.pd, alice.memory, 8, IBV_ACCESS_MW_BIND), EOPNOTSUPP);
}

Test(objects, address_handles_are_counted_by_gid)
{
    struct efadv_ah_attr first, second;

    open_stations("max_ah=1", "");
    struct ibv_ah *again = create_ah(&alice, &bob.gid);
    cr_assert_not_null(again);
    efadv_query_ah(alice.ah, &first, sizeof(first));
    efadv_query_ah(again, &second, sizeof(second));
    cr_assert_eq(first.ahn, second.ahn);
    ibv_destroy_ah(again);

    assert_refused(create_ah(&alice, &alice.gid), ENOMEM);
    assert_refused(create_ah(&alice, &(union ibv_gid){.raw = {0xfe, 0x80, 1}}), EINVAL);
}
