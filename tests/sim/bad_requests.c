/* A bad one-sided request never harms its target, and a Weft initiator is told of it. */
#include "rig.h"

#define LENGTH (400 * KIB)
#define UINT64_SUM WEFT_UINT64, WEFT_ATOMIC_SUM

enum flaw {
    WRONG_KEY,
    PAST_THE_END,
    BEFORE_THE_START,
    WRAPPING_ADDRESS,
    WRONG_RIGHTS,
    CLOSED_REGION,
    FLAWS
};

static const struct route {
    const char *const *settings;
    enum weft_kind kind;
    size_t length;
} routes[] = {
    {SETTINGS(PREFER("write_eager")), WEFT_WRITE, 96},
    {SETTINGS(PREFER("write_longcts")), WEFT_WRITE, LENGTH},
    {SETTINGS(PREFER("write_longread")), WEFT_WRITE, LENGTH},
    {SETTINGS(PREFER("write_direct")), WEFT_WRITE, LENGTH},
    {SETTINGS(PREFER("read_short")), WEFT_READ, 96},
    {SETTINGS(PREFER("read_longcts")), WEFT_READ, LENGTH},
    {SETTINGS(PREFER("read_direct")), WEFT_READ, LENGTH},
    {SETTINGS(PREFER("atomic")), WEFT_ATOMIC, 8},
};

SUITE(bad_requests);

static struct target flawed_target(struct node *node, const struct route *route, enum flaw flaw)
{
    bool readable = (route->kind == WEFT_READ) != (flaw == WRONG_RIGHTS);
    struct target target =
        target_open(node, route->length, readable ? WEFT_REMOTE_READABLE : WEFT_REMOTE_WRITABLE);

    test_case("%s, flaw %d", route->settings[0], flaw);
    if (flaw == WRONG_KEY)
        target.range.key ^= (uint64_t)1 << 40;
    if (flaw == PAST_THE_END)
        target.range.address += 8;
    if (flaw == BEFORE_THE_START)
        target.range.address -= 8;
    if (flaw == WRAPPING_ADDRESS)
        target.range.address = -route->length;
    if (flaw == CLOSED_REGION)
        require_ok(weft_region_close(target.region));
    return target;
}

static void *post_on(const struct pair *pair, const struct route *route, struct weft_remote range,
                     uint32_t flags)
{
    if (route->kind == WEFT_READ)
        return post_read(pair->a, pair->to_b, range, 0);
    if (route->kind == WEFT_WRITE)
        return post_write(pair->a, pair->to_b, range, 1, flags);
    return post_add(pair->a, pair->to_b, range, 1, flags);
}

TEST(bad_requests, the_target_changes_nothing_reports_nothing_and_serves_the_next)
{
    for (const struct route *route = routes; route < routes + COUNT(routes); route++) {
        struct pair pair = friends(route->settings, NULL);

        for (enum flaw flaw = 0; flaw < FLAWS; flaw++) {
            struct target target = flawed_target(pair.b, route, flaw);
            struct weft_completion refusal = await_status(
                pair.a, post_on(&pair, route, target.range, WEFT_DELIVERY), WEFT_ERR_ACCESS);

            require_text(refusal.error, name_of(pair.b));
            require(all_zero(target.bytes, route->length));
            require_message(&pair, 8, 0);
            require_idle(pair.b);
        }
        await_ok(pair.a, post_on(&pair, route, target_open(pair.b, route->length, READ_WRITE).range,
                                 WEFT_DELIVERY));
        require_idle(pair.a);
    }
}

TEST(bad_requests, a_bad_write_with_data_is_one_error_at_the_target)
{
    for (const struct route *route = routes; route->kind == WEFT_WRITE; route++) {
        struct pair pair = friends(route->settings, NULL);
        struct target target = flawed_target(pair.b, route, PAST_THE_END);

        await_status(pair.a, post_on(&pair, route, target.range, WEFT_DELIVERY | WEFT_DATA),
                     WEFT_ERR_ACCESS);
        require_eq(await_status(pair.b, NULL, WEFT_ERR_ACCESS).kind, WEFT_REMOTE_WRITE);
        require(all_zero(target.bytes, route->length));
        require_idle(pair.b);
    }
}

TEST(bad_requests, a_rejection_after_the_completion_is_an_event)
{
    const struct route *quick[] = {&routes[0], &routes[COUNT(routes) - 1]};

    for (size_t i = 0; i < 2 * COUNT(quick); i++) {
        const struct route *route = quick[i / 2];
        struct pair pair = friends(route->settings, NULL);
        struct target target = flawed_target(pair.b, route, WRONG_KEY);
        bool inject = i % 2;

        pair.b->paused = true;

        void *request = post_on(&pair, route, target.range, inject ? WEFT_INJECT : 0);

        if (!inject)
            await_ok(pair.a, request);
        pair.b->paused = false;

        struct weft_completion event = await_kind(pair.a, WEFT_EVENT);

        require_status(event.status, WEFT_ERR_ACCESS);
        require_eq(event.peer, pair.to_b);
        require_text(event.error, name_of(pair.b));
        require_idle(pair.a);
    }
}

/* The bundled routes always name their operation, but v4's plain EAGER_RTW has no field for it. */
TEST(bad_requests, the_rejection_of_a_request_that_names_no_operation_is_an_event)
{
    struct pair pair = friends(NULL, NULL);
    struct target target = flawed_target(pair.b, routes, WRONG_KEY);
    struct weft_remote range = {target.range.address, sizeof(uint32_t), target.range.key};
    uint32_t packet[] = {EAGER_RTW | 4 << 8, 1, RANGE(range), THE_DATA};

    require_ok(sim->inject(world, id_of(pair.a), id_of(pair.b), packet, sizeof packet));

    struct weft_completion event = await_kind(pair.a, WEFT_EVENT);

    require_status(event.status, WEFT_ERR_ACCESS);
    require_eq(event.peer, pair.to_b);
    require_text(event.error, name_of(pair.b));
    require(all_zero(target.bytes, routes->length));
    require_idle(pair.a);
    require_idle(pair.b);
}

TEST(bad_requests, a_fetch_that_changes_memory_needs_both_rights)
{
    struct pair pair = friends(NULL, NULL);

    for (uint32_t access = WEFT_REMOTE_READABLE; access <= WEFT_REMOTE_WRITABLE; access++) {
        struct target target = target_open(pair.b, 8, access);

        await_status(pair.a, post_fetch_add(pair.a, pair.to_b, target.range, 1), WEFT_ERR_ACCESS);
        require(all_zero(target.bytes, 8));
    }
}

TEST(bad_requests, one_bad_range_keeps_an_emulated_write_from_all_the_others)
{
    struct pair pair = friends(SETTINGS(EMULATED), NULL);
    struct target good = target_open(pair.b, 50, READ_WRITE);
    size_t length = 50 + routes->length;
    struct weft_request request = {
        .size = sizeof request,
        .kind = WEFT_WRITE,
        .flags = WEFT_DELIVERY,
        .peer = pair.to_b,
        .iov = &(struct iovec){pattern_alloc(length, 1), length},
        .iov_count = 1,
        .remote =
            (struct weft_remote[]){good.range, flawed_target(pair.b, routes, WRONG_KEY).range},
        .remote_count = 2,
    };

    require_ok(weft_post(pair.a->ep, &request));
    await_status(pair.a, NULL, WEFT_ERR_ACCESS);
    require(all_zero(good.bytes, 50));
}

TEST(bad_requests, a_region_that_closes_under_a_long_write_or_read_is_not_touched_again)
{
    for (int reading = 0; reading < 2; reading++) {
        const struct route *route = &routes[reading ? 5 : 1];
        struct pair pair = friends(route->settings, NULL);
        struct target target = target_open(pair.b, 4 * MIB, READ_WRITE);
        void *request = post_on(&pair, route, target.range, WEFT_DELIVERY | WEFT_DATA);

        pump_until(seen(CTSDATA) > 4);
        require_ok(weft_region_close(target.region));
        memset(target.bytes, 0, 4 * MIB);
        await_status(pair.a, request, WEFT_ERR_ACCESS);
        if (!reading)
            require_eq(await_status(pair.b, NULL, WEFT_ERR_ACCESS).kind, WEFT_REMOTE_WRITE);
        require_message(&pair, 8, 0);
        require_idle(pair.a);
        require_idle(pair.b);
        require(all_zero(target.bytes, 4 * MIB));
    }
}

/* ---- Requests that only a faulty peer would send ---- */

struct scene {
    struct puppet puppet;
    struct target target;
};

static struct scene scene_open(void)
{
    struct node *node = sim_open(SETTINGS(LIKE_EFA));
    struct scene scene = {puppet_open(node), target_open(node, 16, READ_WRITE)};

    puppet_greet(&scene.puppet, V4_BASELINE);
    return scene;
}

static void send_message(const struct scene *scene, uint32_t msg_id)
{
    puppet_send(&scene->puppet, EAGER_RTM, 4, WORDS(msg_id), pattern_alloc(8, msg_id), 8);
}

static void require_delivery(const struct scene *scene, uint32_t msg_id)
{
    void *got = post_recv(scene->puppet.node, scene->puppet.peer, 8);

    await_ok(scene->puppet.node, got);
    require_pattern(got, 8, msg_id);
}

/* libfabric aborts on a packet that it does not know, so it must not be told. */
static void require_no_harm(const struct scene *scene)
{
    require_idle(scene->puppet.node);
    require(all_zero(scene->target.bytes, 16));
    for (unsigned type = 0; type <= UINT8_MAX; type++)
        require(type == HANDSHAKE || type == EAGER_RTW || !seen(type), "it sent type %u", type);
}

TEST(bad_requests, a_malformed_atomic_uses_up_its_msg_id_and_changes_nothing)
{
    static const struct {
        uint8_t type;
        uint32_t datatype, atomic_op, range_length, payload_length;
    } cases[] = {
        {WRITE_RTA, 16, WEFT_ATOMIC_SUM, 8, 8},
        {WRITE_RTA, UINT32_MAX, WEFT_ATOMIC_SUM, 8, 8},
        {WRITE_RTA, WEFT_UINT64, 19, 8, 8},
        {WRITE_RTA, WEFT_UINT64, 0x10000 + WEFT_ATOMIC_SUM, 8, 8},
        {WRITE_RTA, WEFT_DOUBLE, WEFT_ATOMIC_BXOR, 8, 8},
        {WRITE_RTA, WEFT_UINT64, WEFT_ATOMIC_READ, 8, 8},
        {WRITE_RTA, WEFT_UINT64, WEFT_ATOMIC_SWAP_EQ, 8, 16},
        {FETCH_RTA, WEFT_UINT64, WEFT_ATOMIC_SWAP_EQ, 8, 16},
        {COMPARE_RTA, UINT64_SUM, 8, 8},
        {COMPARE_RTA, WEFT_UINT64, WEFT_ATOMIC_SWAP_EQ, 8, 8},
        {DC_WRITE_RTA, UINT64_SUM, 12, 12},
        {DC_WRITE_RTA, UINT64_SUM, 16, 8},
        {DC_WRITE_RTA, UINT64_SUM, 8, 16},
        {FETCH_RTA, UINT64_SUM, 24, 24},
    };
    struct scene scene = scene_open();
    struct weft_remote range = scene.target.range;

    for (uint32_t i = 0; i < COUNT(cases); i++) {
        test_case("case %u", i);
        range.length = cases[i].range_length;
        puppet_send(&scene.puppet, cases[i].type, 0x20,
                    WORDS(2 * i, 1, cases[i].datatype, cases[i].atomic_op, 9, RANGE(range)),
                    pattern_alloc(24, 1), cases[i].payload_length);
        send_message(&scene, 2 * i + 1);
        require_delivery(&scene, 2 * i + 1);
        require_no_harm(&scene);
    }
    require_eq(weft_ep_stats(scene.puppet.node->ep)->rejected_requests, COUNT(cases));
}

TEST(bad_requests, an_atomic_with_too_many_ranges_uses_up_its_msg_id_too)
{
    struct scene scene = scene_open();
    struct weft_remote one = {scene.target.range.address, 8, scene.target.range.key};

    puppet_send(
        &scene.puppet, WRITE_RTA, 0x20,
        WORDS(0, 5, UINT64_SUM, 0, RANGE(one), RANGE(one), RANGE(one), RANGE(one), RANGE(one)),
        pattern_alloc(40, 1), 40);
    send_message(&scene, 1);
    require_delivery(&scene, 1);
    require_no_harm(&scene);
}

TEST(bad_requests, a_write_whose_payload_disagrees_with_its_ranges_changes_nothing)
{
    struct scene scene = scene_open();
    struct weft_remote range = scene.target.range;
    void *payload = pattern_alloc(17, 1);

    puppet_send(&scene.puppet, EAGER_RTW, 0, WORDS(1, RANGE(range)), payload, 15);
    puppet_send(&scene.puppet, DC_EAGER_RTW, 0, WORDS(1, 9, 0, RANGE(range)), payload, 17);
    puppet_send(&scene.puppet, LONGCTS_RTW, 0, WORDS(1, WIDE(99), 9, 32, RANGE(range)), payload,
                17);
    puppet_send(&scene.puppet, LONGREAD_RTW, 0, WORDS(1, WIDE(16), 9, 2, RANGE(range)), &range,
                sizeof range);
    require_no_harm(&scene);
    require_eq(weft_ep_stats(scene.puppet.node->ep)->rejected_requests, 4);
}

TEST(bad_requests, messages_that_wait_behind_a_failing_request_are_delivered_in_the_same_pass)
{
    struct scene scene = scene_open();
    struct node *node = scene.puppet.node;

    post_recv(node, scene.puppet.peer, 8);
    post_recv(node, scene.puppet.peer, 8);
    puppet_send(&scene.puppet, WRITE_RTA, 0x20, WORDS(1, 1, 99, 99, 0, RANGE(scene.target.range)),
                pattern_alloc(16, 1), 16);
    send_message(&scene, 2);
    require_idle(node);
    send_message(&scene, 0);
    pump_until(untaken(node));
    require_eq(untaken(node), 2);
    require_pattern(await_next(node).buffer, 8, 0);
    require_pattern(await_next(node).buffer, 8, 2);
}

TEST(bad_requests, a_duplicate_or_a_stray_continuation_leaves_the_window_where_it_is)
{
    struct scene scene = scene_open();

    send_message(&scene, 0);
    send_message(&scene, 0);
    puppet_send(&scene.puppet, LONGCTS_RTM, 4 | CONTINUATION, WORDS(1, WIDE(99), 9, 32), NULL, 0);
    send_message(&scene, 1);
    require_delivery(&scene, 0);
    require_delivery(&scene, 1);
    require_no_harm(&scene);
    require_eq(weft_ep_stats(scene.puppet.node->ep)->dropped_packets, 2);
}
