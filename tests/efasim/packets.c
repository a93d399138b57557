/* Sends and receives: queues, doorbells, senders, bounces and waiting. */
#include <poll.h>

#include "station.h"

static void open_plain_pair(void)
{
    open_stations("", "");
}

TestSuite(packets, .init = open_plain_pair, .timeout = 180);

static bool has_completion(struct station *station)
{
    return try_poll(station, &(struct completion){0});
}

static bool has_event(struct station *station, int timeout_ms)
{
    return poll(&(struct pollfd){station->channel->fd, POLLIN}, 1, timeout_ms) == 1;
}

Test(packets, a_gathered_packet_arrives_from_a_known_sender)
{
    const struct ibv_sge parts[] = {slice(&alice, 0, 100), slice(&alice, 100, 8828)};
    struct efadv_ah_attr ah;

    pattern_fill(alice.memory, 8928, 1);
    post_receive(&bob, 7, slice(&bob, 0, 8928));
    ibv_wr_start(alice.qp);
    alice.qp->wr_flags = IBV_SEND_SIGNALED;
    ibv_wr_send(alice.qp);
    ibv_wr_set_sge_list(alice.qp, 2, parts);
    ibv_wr_set_ud_addr(alice.qp, alice.ah, 0, STATION_QKEY);
    cr_assert_not(has_completion(&bob), "nothing leaves before the doorbell");
    cr_assert_eq(ibv_wr_complete(alice.qp), 0);

    struct completion got = next_completion(&bob);
    efadv_query_ah(bob.ah, &ah, sizeof(ah));
    cr_assert(got.status == IBV_WC_SUCCESS && got.opcode == IBV_WC_RECV);
    cr_assert(got.wr_id == 7 && got.length == 8928);
    cr_assert(got.slid == ah.ahn && got.source_qp == alice.qp->qp_base.qp_num);
    cr_assert_eq(got.sgid_result, -ENOENT);
    require_pattern(bob.memory, 8928, 1);
    cr_assert_eq(next_completion(&alice).opcode, IBV_WC_SEND);
}

Test(packets, an_unknown_sender_is_named_by_its_gid)
{
    ibv_destroy_ah(bob.ah);
    post_receive(&bob, 0, slice(&bob, 0, 8));
    cr_assert_eq(status_of(sending(8)), STATUS_OK);

    struct completion got = next_completion(&bob);
    cr_assert(got.slid == 0xffff && got.sgid_result == 0);
    cr_assert_arr_eq(got.sgid.raw, alice.gid.raw, sizeof(got.sgid));
}

Test(packets, inline_data_is_copied_at_once_and_limited)
{
    char text[33] = "copied before the call returns";
    struct ibv_sge sge = {(uintptr_t)text, 32};
    struct ibv_send_wr *bad, wr = {.sg_list = &sge,
                                   .num_sge = 1,
                                   .opcode = IBV_WR_SEND,
                                   .send_flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE,
                                   .wr.ud = {alice.ah, 0, STATION_QKEY}};

    start_qp(&alice, 0, RNR_RETRY_FOREVER);
    cr_assert_eq(ibv_post_send(&alice.qp->qp_base, &wr, &bad), 0);
    memset(text, 0, sizeof(text));
    post_receive(&bob, 0, slice(&bob, 0, 32));
    cr_assert_eq(next_completion(&bob).length, 32);
    cr_assert_str_eq((char *)bob.memory, "copied before the call returns");

    sge.length = 33;
    cr_assert_eq(ibv_post_send(&alice.qp->qp_base, &wr, &bad), EINVAL);
    sge.length = 1;
    wr.send_flags = IBV_SEND_INLINE;
    cr_assert_eq(ibv_post_send(&alice.qp->qp_base, &wr, &bad), EINVAL, "it must be signalled");
}

Test(packets, a_batch_that_overfills_the_queue_is_dropped_whole)
{
    post_receive(&bob, 0, slice(&bob, 0, 8));
    ibv_wr_start(alice.qp);
    for (int i = 0; i <= STATION_DEPTH; i++)
        build(&alice, sending(8));
    cr_assert_eq(ibv_wr_complete(alice.qp), ENOMEM);
    cr_assert_not(has_completion(&bob));
    cr_assert_not(has_completion(&alice));
}

Test(packets, a_place_in_a_queue_is_free_only_after_its_completion_is_polled)
{
    for (int i = 0; i < STATION_DEPTH; i++) {
        cr_assert_eq(post_receive(&bob, 0, slice(&bob, 0, 8)), 0);
        cr_assert_eq(post(&alice, sending(8)), 0);
    }
    cr_assert_eq(post_receive(&bob, 0, slice(&bob, 0, 8)), ENOMEM);
    next_completion(&bob);
    cr_assert_eq(post_receive(&bob, 0, slice(&bob, 0, 8)), 0);

    cr_assert_eq(ibv_start_poll(alice.cq, &(struct ibv_poll_cq_attr){0}), 0);
    cr_assert_eq(post(&alice, sending(8)), ENOMEM);
    ibv_end_poll(alice.cq);
    cr_assert_eq(post(&alice, sending(8)), 0);
}

Test(packets, each_bad_send_has_its_status_and_the_qp_goes_on)
{
    struct work bad_key = sending(8), bad_qkey = sending(8), outside = sending(8);

    bad_key.local.lkey = bob.mr->lkey;
    bad_qkey.qkey = STATION_QKEY + 1;
    outside.local.addr += STATION_MEMORY - 7;
    cr_assert_eq(status_of(sending(8)), STATUS_RNR);
    post_receive(&bob, 0, slice(&bob, 0, 8));
    cr_assert_eq(status_of(bad_key), STATUS_BAD_LKEY);
    cr_assert_eq(status_of(outside), STATUS_BAD_LKEY);
    cr_assert_eq(status_of(sending(8929)), STATUS_BAD_LENGTH);
    cr_assert_eq(status_of(bad_qkey), STATUS_NO_SUCH_QP);
    cr_assert_eq(status_of(sending(8)), STATUS_OK);
}

Test(packets, a_bad_receive_fails_on_both_sides)
{
    struct ibv_sge unregistered = {(uintptr_t)bob.memory, 8, 0};

    post_receive(&bob, 0, slice(&bob, 0, 7));
    cr_assert_eq(status_of(sending(8)), STATUS_RECEIVE_TOO_SMALL);
    cr_assert_eq(next_completion(&bob).status, IBV_WC_LOC_LEN_ERR);
    post_receive(&bob, 0, unregistered);
    cr_assert_eq(status_of(sending(8)), STATUS_REMOTE_ABORT);
    cr_assert_eq(next_completion(&bob).status, IBV_WC_LOC_PROT_ERR);
}

Test(packets, destroying_an_address_handle_fails_its_requests)
{
    start_qp(&alice, 0, RNR_RETRY_FOREVER);
    post(&alice, sending(8));
    ibv_destroy_ah(alice.ah);
    cr_assert_eq(next_completion(&alice).vendor, STATUS_BAD_AH);
}

Test(packets, a_destroyed_qp_leaves_no_flush_and_its_old_entries_are_invalid)
{
    start_qp(&alice, 0, RNR_RETRY_FOREVER);
    post_receive(&bob, 0, slice(&bob, 0, 8));
    post(&alice, sending(8));
    post(&alice, sending(8));
    start_qp(&alice, 0, 3);
    cr_assert_eq(ibv_start_poll(alice.cq, &(struct ibv_poll_cq_attr){0}), EINVAL);
    cr_assert_not(has_completion(&alice));
}

Test(packets, an_armed_queue_raises_one_event_for_the_next_completion)
{
    struct ibv_cq *cq = ibv_cq_ex_to_cq(bob.cq), *raised;
    void *cq_context;

    for (int i = 0; i < 3; i++)
        post_receive(&bob, 0, slice(&bob, 0, 8));
    post(&alice, sending(8));
    cr_assert_eq(ibv_req_notify_cq(cq, 0), 0);
    cr_assert_not(has_event(&bob, 0));

    post(&alice, sending(8));
    post(&alice, sending(8));
    cr_assert(has_event(&bob, 0));
    cr_assert_eq(ibv_get_cq_event(bob.channel, &raised, &cq_context), 0);
    cr_assert_eq(raised, cq);
    cr_assert_not(has_event(&bob, 0));
}

Test(packets, the_device_retries_while_the_program_sleeps)
{
    start_qp(&alice, 0, RNR_RETRY_FOREVER);
    post(&alice, sending(8));
    ibv_req_notify_cq(ibv_cq_ex_to_cq(alice.cq), 0);
    cr_assert_not(has_event(&alice, 20));
    post_receive(&bob, 0, slice(&bob, 0, 8));
    cr_assert(has_event(&alice, -1));
    cr_assert_eq(next_completion(&alice).vendor, STATUS_OK);
}
