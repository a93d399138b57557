/* Floods, bounces, crowds and sudden ends. */
#include "rig.h"
#include <stdlib.h>

#define LENGTH (200 * KIB)
#define QUICK_CLOCK "hw_sim.idle_step=50ms"

SUITE(pressure);

TEST(pressure, a_flood_from_a_libfabric_peer_meets_back_pressure_and_loses_nothing)
{
    struct node *node = sim_open(SETTINGS(LIKE_EFA, "memory.max_unexpected=64K"));
    struct puppet puppet = puppet_open(node);

    puppet_greet(&puppet, V4_BASELINE);
    for (uint32_t i = 0; i < 1000; i++)
        puppet_send(&puppet, EAGER_RTM, 4, WORDS(i), pattern_alloc(1000, i), 1000);
    run_for(SECOND);
    require(weft_ep_stats(node->ep)->waiting_bytes < 2 * 64 * KIB);
    for (uint32_t i = 0; i < 1000; i++)
        require_pattern(await_ok(node, post_recv(node, puppet.peer, 1000)).buffer, 1000, i);
}

/* ---- Bounces ---- */

static void try_every_route(struct pair pair)
{
    static const size_t lengths[] = {8, 20 * KIB, LENGTH, 2 * MIB};

    for (size_t i = 0; i < 2 * COUNT(lengths); i++) {
        size_t length = lengths[i / 2];
        struct target target = target_open(pair.b, length, READ_WRITE);

        require_message(&pair, length, i % 2 ? WEFT_DELIVERY : 0);
        await_ok(pair.a, post_write(pair.a, pair.to_b, target.range, i, WEFT_DATA));
        require_ok(await_kind(pair.b, WEFT_REMOTE_WRITE).status);

        void *got = post_read(pair.a, pair.to_b, target.range, 0);

        await_ok(pair.a, got);
        require_pattern(got, length, i);
    }

    struct target counter = target_open(pair.b, 8, READ_WRITE);

    await_ok(pair.a, post_add(pair.a, pair.to_b, counter.range, 5, 0));

    uint64_t *previous = post_fetch_add(pair.a, pair.to_b, counter.range, 1);

    await_ok(pair.a, previous);
    require_eq(*previous, 5);
    counter.range.key++;
    await_status(pair.a, post_fetch_add(pair.a, pair.to_b, counter.range, 1), WEFT_ERR_ACCESS);
    require_idle(pair.a);
    require_idle(pair.b);
}

TEST(pressure, every_type_of_packet_may_bounce_once)
{
    const char *const *sides[][2] = {
        {NULL, NULL},
        {SETTINGS(EMULATED, LIKE_EFA), SETTINGS(LIKE_EFA)},
        {SETTINGS(EMULATED, "hw_sim.instant=yes"), SETTINGS(NO_REGISTRATIONS)},
        {SETTINGS(PREFER("runt")), NULL},
    };
    bool bounced[TRAFFIC_KINDS] = {0};

    for (size_t i = 0; i < COUNT(sides); i++) {
        struct pair pair = strangers(sides[i][0], sides[i][1]);

        test_case("configuration %zu", i);
        for (unsigned kind = 0; kind < TRAFFIC_KINDS; kind++)
            meddle(kind, WEFT_SIM_BOUNCE, 1);
        try_every_route(pair);
        for (unsigned kind = 0; kind < TRAFFIC_KINDS; kind++)
            bounced[kind] |= seen(kind) > 1;
    }
    for (unsigned type = CTS; type <= READ_NACK; type++)
        require(bounced[type] || type == 6, "type %u was never sent", type);
    require(bounced[DEVICE_WRITE_DATA] && bounced[RUNTREAD_RTM] && bounced[LONGREAD_RTW]);
}

TEST(pressure, a_sender_backs_off_from_a_receiver_that_is_never_ready)
{
    struct pair pair = friends(NULL, NULL);
    void *got = post_recv(pair.b, pair.to_a, 8);

    meddle(EAGER_RTM, WEFT_SIM_BOUNCE, ALWAYS);
    post_send(pair.a, pair.to_b, 8, 1, 0);
    run_for(10 * SECOND);
    require(seen(EAGER_RTM) > 5 && seen(EAGER_RTM) < 2000, "%zu tries", seen(EAGER_RTM));
    require_eq(untaken(pair.a), 0);
    tap_clear();
    await_ok(pair.b, got);
}

/* ---- Closing while busy ---- */

static void post_big(const struct pair *pair, enum weft_kind kind, void *buffer,
                     struct weft_remote range)
{
    struct weft_request request = {.size = sizeof request,
                                   .kind = kind,
                                   .flags = kind == WEFT_READ ? 0 : WEFT_DELIVERY,
                                   .peer = pair->to_b,
                                   .iov = &(struct iovec){buffer, LENGTH},
                                   .iov_count = 1,
                                   .remote = &range,
                                   .remote_count = kind != WEFT_SEND};

    require_ok(weft_post(pair->a->ep, &request));
}

/* Returns whether the operation was still under way. The sanitizer sees any access after free. */
static bool close_after(unsigned rounds, const char *const *settings, enum weft_kind kind,
                        bool close_initiator)
{
    struct pair pair = friends(settings, SETTINGS(QUICK_CLOCK));
    struct node *closing = close_initiator ? pair.a : pair.b,
                *other = close_initiator ? pair.b : pair.a;
    uint8_t *local = calloc(1, LENGTH), *remote = calloc(1, LENGTH);
    struct weft_region *region;

    require_ok(weft_region_open(pair.b->context, remote, LENGTH, READ_WRITE, &region));
    if (kind == WEFT_SEND)
        require_ok(weft_recv(pair.b->ep, pair.to_a, remote, LENGTH, 0, 0, 0, NULL));
    post_big(&pair, kind, local,
             (struct weft_remote){(uintptr_t)remote, LENGTH, weft_region_key(region)});
    while (rounds-- > 0)
        pump();

    bool was_busy = !untaken(pair.a);

    node_close_ep(closing);
    if (!close_initiator)
        require_ok(weft_region_close(region));
    free(close_initiator ? local : remote);
    run_for(5 * SECOND);

    int status = await(pair.a, NULL).status;

    require(!status || status == (close_initiator ? WEFT_ERR_CANCELED : WEFT_ERR_PEER_LOST), "%s",
            weft_status_name(status));
    require_eq(weft_ep_stats(other->ep)->operations + weft_ep_stats(other->ep)->posted_receives, 0);
    require(kind != WEFT_SEND || untaken(pair.b) > 0, "the receive never ended");
    pair_close(&pair);
    free(close_initiator ? remote : local);
    return was_busy;
}

TEST(pressure, either_side_may_close_at_any_step_and_free_its_buffer)
{
    const struct {
        const char *const *settings;
        enum weft_kind kind;
    } routes[] = {
        {SETTINGS(PREFER("longcts"), QUICK_CLOCK), WEFT_SEND},
        {SETTINGS(PREFER("longread"), QUICK_CLOCK), WEFT_SEND},
        {SETTINGS(PREFER("write_longcts"), QUICK_CLOCK), WEFT_WRITE},
        {SETTINGS(PREFER("write_longread"), QUICK_CLOCK), WEFT_WRITE},
        {SETTINGS(PREFER("write_direct"), QUICK_CLOCK), WEFT_WRITE},
        {SETTINGS(PREFER("read_longcts"), QUICK_CLOCK), WEFT_READ},
        {SETTINGS(PREFER("read_direct"), QUICK_CLOCK), WEFT_READ},
    };

    for (size_t i = 0; i < 2 * COUNT(routes); i++) {
        unsigned rounds = 0;

        do
            test_case("%s, side %zu, after %u rounds", routes[i / 2].settings[0], i % 2, rounds);
        while (close_after(rounds++, routes[i / 2].settings, routes[i / 2].kind, i % 2));
        require(rounds > 1);
    }
}

/* ---- Crowds ---- */

TEST(pressure, ten_thousand_idle_peers_take_under_a_kib_each)
{
    enum {
        CROWD = 10000
    };
    struct node *node = sim_open(SETTINGS(LIKE_EFA));
    struct puppet *puppets = test_alloc(CROWD * sizeof *puppets);
    weft_sim_node_t self = id_of(node);

    /* The simulator makes its own record of each path now, so that it does not count. */
    for (size_t i = 0; i < CROWD; i++) {
        puppets[i].id = sim->add_puppet(world, &puppets[i].address);
        require_ok(sim->inject(world, self, puppets[i].id, "", 0));
    }
    run_for(MS);

    size_t before = heap_in_use();

    for (size_t i = 0; i < CROWD; i++)
        require_ok(weft_peer_insert(node->ep, &puppets[i].address, NULL, &puppets[i].peer));
    require_eq(weft_ep_stats(node->ep)->peers, CROWD);
    require_eq(seen(HANDSHAKE) + seen(EAGER_RTW), 0);

    /* Each is idle only after a message and the handshake. */
    for (size_t i = 0; i < CROWD; i++) {
        uint32_t handshake[] = {HANDSHAKE | 4 << 8, 4, WIDE(V4_BASELINE)};

        require_ok(weft_send(node->ep, puppets[i].peer, "", 0, 0, 0, WEFT_INJECT, NULL));
        require_ok(sim->inject(world, puppets[i].id, self, handshake, sizeof handshake));
        pump_until(seen(HANDSHAKE) > i);
    }
    run_for(10 * MS);
    require(heap_in_use() - before < CROWD * KIB, "%zu each", (heap_in_use() - before) / CROWD);
    tap_clear();
    run_for(10 * SECOND);
    for (unsigned kind = 0; kind < TRAFFIC_KINDS; kind++)
        require_eq(seen(kind), 0);
}
