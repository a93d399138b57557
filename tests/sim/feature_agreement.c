/* A hardware write with data needs both sides to agree on unsolicited write receive. */
#include "rig.h"

#define ON "hw_sim.unsolicited_write_recv=yes"
#define OFF "hw_sim.unsolicited_write_recv=no"
#define UNSOLICITED_BIT (1 << 8)

SUITE(feature_agreement);

static void require_write_with_data(const struct pair *pair, size_t length)
{
    struct target target = target_open(pair->b, length, WEFT_REMOTE_WRITABLE);

    await_ok(pair->a, post_write(pair->a, pair->to_b, target.range, 1, WEFT_DATA));

    struct weft_completion arrival = await_kind(pair->b, WEFT_REMOTE_WRITE);

    require_ok(arrival.status);
    require_eq(arrival.data, THE_DATA);
    require_eq(arrival.length, length);
    require_eq(arrival.peer, pair->to_a);
    require_pattern(target.bytes, length, 1);
    require_idle(pair->a);
}

TEST(feature_agreement, peers_that_agree_write_with_an_immediate)
{
    for (int on = 0; on < 2; on++) {
        struct pair pair = friends(SETTINGS(on ? ON : OFF), SETTINGS(on ? ON : OFF));

        require_write_with_data(&pair, 100);
        require_eq(seen(DEVICE_WRITE_DATA), 1);
        require_eq(route_count(pair.a, "write_direct"), 1);
        require_eq(fallback_count(pair.a, NULL, NULL, WEFT_OK), 0);
    }
}

TEST(feature_agreement, peers_that_differ_emulate_the_write_with_one_notice)
{
    for (int on = 0; on < 2; on++) {
        struct pair pair = friends(SETTINGS(on ? ON : OFF), SETTINGS(on ? OFF : ON));

        require_write_with_data(&pair, 100);
        require_write_with_data(&pair, 200);
        require_eq(log_count(pair.a, "\n"), 1);
        require_text(pair.a->log, "unsolicited_write_recv");
        require_text(pair.a->log, name_of(pair.a));
        require_text(pair.a->log, name_of(pair.b));
        require_write_with_data(&pair, 100 * KIB);
        require_eq(seen(DEVICE_WRITE_DATA) + seen(DEVICE_WRITE), 0);
        require_eq(fallback_count(pair.a, "write_direct", "write_eager", WEFT_ERR_FEATURE_MISMATCH),
                   2);
        require_eq(
            fallback_count(pair.a, "write_direct", "write_longcts", WEFT_ERR_FEATURE_MISMATCH), 1);
    }
}

static void require_mismatch_error(struct pair pair, const char *states)
{
    struct target target = target_open(pair.b, 100, WEFT_REMOTE_WRITABLE);
    void *write = post_write(pair.a, pair.to_b, target.range, 1, WEFT_DATA);
    const char *error = await_status(pair.a, write, WEFT_ERR_FEATURE_MISMATCH).error;

    require_text(error, "unsolicited_write_recv");
    require_text(error, states);
    require_idle(pair.b);
    require_eq(seen(DEVICE_WRITE_DATA), 0);
    require(all_zero(target.bytes, 100));
}

TEST(feature_agreement, with_no_fallback_the_error_gives_both_states_and_the_remedy)
{
    require_mismatch_error(friends(SETTINGS(ON, "route.write_direct.fallback=none"), SETTINGS(OFF)),
                           "on here and off at the peer");
}

TEST(feature_agreement, a_write_before_the_handshake_is_decided_when_it_comes)
{
    struct pair pair = strangers(SETTINGS(ON), SETTINGS(OFF));

    require_write_with_data(&pair, 100);
    require_eq(seen(DEVICE_WRITE_DATA), 0);
    require_mismatch_error(
        strangers(SETTINGS(OFF, "route.write_direct.fallback=none"), SETTINGS(ON)),
        "off here and on at the peer");
}

TEST(feature_agreement, a_write_without_data_needs_no_agreement)
{
    struct pair pair = friends(SETTINGS(ON), SETTINGS(OFF));
    struct target target = target_open(pair.b, 100, WEFT_REMOTE_WRITABLE);

    await_ok(pair.a, post_write(pair.a, pair.to_b, target.range, 1, 0));
    require_pattern(target.bytes, 100, 1);
    require_eq(seen(DEVICE_WRITE), 1);
    require_eq(fallback_count(pair.a, NULL, NULL, WEFT_OK), 0);
}

TEST(feature_agreement, data_that_is_wide_or_comes_with_vectors_is_emulated)
{
    static const struct {
        size_t local_count, remote_count;
        uint64_t data;
    } cases[] = {{2, 1, 7}, {1, 2, 7}, {1, 1, (uint64_t)1 << 32}};
    struct pair pair = friends(NULL, NULL);

    for (size_t i = 0; i < COUNT(cases); i++) {
        struct target target = target_open(pair.b, 100, WEFT_REMOTE_WRITABLE);
        uint8_t *source = pattern_alloc(100, i);
        size_t local = 100 / cases[i].local_count, remote = 100 / cases[i].remote_count;
        struct weft_request request = {
            .size = sizeof request,
            .kind = WEFT_WRITE,
            .flags = WEFT_DATA,
            .peer = pair.to_b,
            .data = cases[i].data,
            .iov = (struct iovec[]){{source, local}, {source + local, 100 - local}},
            .iov_count = cases[i].local_count,
            .remote = (struct weft_remote[]){{target.range.address, remote, target.range.key},
                                             {target.range.address + 50, 50, target.range.key}},
            .remote_count = cases[i].remote_count,
        };

        require_ok(weft_post(pair.a->ep, &request));
        require_eq(await_kind(pair.b, WEFT_REMOTE_WRITE).data, cases[i].data);
        require_pattern(target.bytes, 100, i);
    }
    require_eq(seen(DC_EAGER_RTW), COUNT(cases));
    require_eq(seen(DEVICE_WRITE_DATA) + seen(DEVICE_WRITE), 0);
}

TEST(feature_agreement, the_handshake_reports_the_real_state_of_the_device)
{
    struct pair pair = strangers(SETTINGS(ON), SETTINGS(OFF));

    require_message(&pair, 0, 0);
    for (size_t i = 0; i < 2; i++) {
        struct sighting handshake = sighting(HANDSHAKE, i);

        require_eq(u64_at(handshake, 8) & UNSOLICITED_BIT,
                   handshake.from == id_of(pair.a) ? UNSOLICITED_BIT : 0);
    }
}

TEST(feature_agreement, an_immediate_that_fails_is_one_error_at_the_target_and_takes_no_receive)
{
    struct pair pair = friends(NULL, NULL);
    struct target target = target_open(pair.b, 100, WEFT_REMOTE_READABLE);
    void *got = post_recv(pair.b, pair.to_a, 8);

    await_status(pair.a, post_write(pair.a, pair.to_b, target.range, 1, WEFT_DATA | WEFT_DELIVERY),
                 WEFT_ERR_ACCESS);

    struct weft_completion arrival = await_status(pair.b, NULL, WEFT_ERR_ACCESS);

    require_eq(seen(DEVICE_WRITE_DATA), 1);
    require_eq(arrival.kind, WEFT_REMOTE_WRITE);
    require(arrival.flags & WEFT_DATA);
    post_send(pair.a, pair.to_b, 8, 2, WEFT_INJECT);
    await_ok(pair.b, got);
    require_idle(pair.b);
}

TEST(feature_agreement, a_module_that_was_swapped_out_still_declares_its_features)
{
    struct pair pair = strangers(SETTINGS(OFF), SETTINGS(ON));
    struct weft_context_attr without_direct = {
        .size = sizeof without_direct,
        .settings = SETTINGS("weft.hardware=hw_sim", ON,
                             "weft.protocols=proto_eager,proto_longcts,proto_split,proto_emul")};

    require_ok(weft_context_reconfigure(pair.b->context, &without_direct));
    require_write_with_data(&pair, 100);
    require_eq(seen(DEVICE_WRITE_DATA), 0);
    require_eq(fallback_count(pair.a, "write_direct", "write_eager", WEFT_ERR_FEATURE_MISMATCH), 1);
}
