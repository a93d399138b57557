/* The network fails, or one side starts afresh. With a peer of this release that costs only time.
 * With one that has no sessions, a send that succeeded arrives or someone gets an error. */
#include <stdlib.h>
#include <string.h>

#include "side.h"

#define QUICK "timeout_ms=1"
#define OUTAGE_MS 150
#define SILENCE_MS 10000

/* Messages in one direction, each with its number. */
struct flow {
    struct side *from, *to;
    uint32_t number;
    bool is_receiving;
};

struct stage {
    struct side *weft, *other;
    struct flow out, in;
    bool has_sessions;
};

static unsigned errors;

static bool take_answer(struct side *side, struct answer *answer)
{
    while (side_poll(side, answer)) {
        errors += answer->error != 0;
        if (!answer->is_event)
            return true;
    }
    return false;
}

static void start_message(struct flow *flow)
{
    if (!flow->is_receiving)
        side_order(flow->to, &(struct order){RECEIVE, .offset = RESULT_AT, sizeof(flow->number)});
    flow->is_receiving = true;
    flow->number++;
    memcpy(flow->from->arena + PAYLOAD_AT, &flow->number, sizeof(flow->number));
    side_order(flow->from, &(struct order){SEND, .offset = PAYLOAD_AT, sizeof(flow->number)});
}

/* Returns whether it arrived. If not, there has been an error. */
static bool finish_message(struct flow *flow)
{
    struct answer sent, got;

    pump_until(take_answer(flow->from, &sent));
    if (sent.error)
        return false;
    for (uint64_t end = now_ms() + SILENCE_MS; !take_answer(flow->to, &got); pump()) {
        take_answer(flow->from, &sent);
        if (errors && now_ms() > end - SILENCE_MS + OUTAGE_MS)
            return false;
        require(now_ms() < end, "message %u was lost in silence", flow->number);
    }
    flow->is_receiving = false;
    require(got.error ||
            memcmp(flow->to->arena + RESULT_AT, &flow->number, sizeof(flow->number)) == 0);
    return !got.error;
}

/* Returns whether all arrived. */
static bool converse(struct flow *flow)
{
    for (int i = 0; i < 5; i++) {
        start_message(flow);
        if (!finish_message(flow))
            return false;
    }
    return true;
}

static struct stage set_stage(enum library library, const char *const *settings)
{
    struct side *other = side_open(library, &(struct side_options){QUICK, settings});
    struct side *weft = side_open(WEFT, &(struct side_options){QUICK, settings});
    struct stage stage = {weft, other, {weft, other}, {other, weft}, library == WEFT};

    side_insert(other, weft);
    require(converse(&stage.in));
    return stage;
}

static struct stage set_stage_both_ways(enum library library, const char *const *settings)
{
    struct stage stage = set_stage(library, settings);

    side_insert(stage.weft, stage.other);
    require(converse(&stage.out));
    settle();
    return stage;
}

static void outage(const struct stage *stage, struct flow *busy)
{
    const uint64_t end = now_ms() + OUTAGE_MS;

    change(stage->other->self.device, "unresponsive=yes");
    if (busy)
        start_message(busy);
    pump_until(now_ms() > end);
    change(stage->other->self.device, "unresponsive=no");
}

/* Only the server notices, since it probes a peer that it never inserted. */
static void an_idle_client_is_heard_after_an_outage(enum library library)
{
    struct stage stage = set_stage(library, SETTINGS("peer.probe_interval=2ms"));

    outage(&stage, NULL);
    require(converse(&stage.in));
}

static void an_idle_client_outlasts_the_servers_patience(enum library library)
{
    struct stage stage =
        set_stage(library, SETTINGS("peer.probe_interval=2ms", "peer.reconnect_timeout=20ms"));

    outage(&stage, NULL);
    require(converse(&stage.in) || errors);
}

static void weft_sends_into_an_outage(enum library library)
{
    struct stage stage = set_stage_both_ways(
        library, library == WEFT ? NULL : SETTINGS("peer.handshake_timeout=1s"));

    outage(&stage, &stage.out);
    if (!finish_message(&stage.out)) {
        require(!stage.has_sessions);
        side_insert(stage.weft, stage.other);
        settle();
        for (struct answer late; take_answer(stage.weft, &late);)
            continue;
        errors = 0;
    }
    require(converse(&stage.out) || !stage.has_sessions);
    require(!stage.has_sessions || weft_ep_stats(stage.weft->node->ep)->reconnections > 0);
}

static void start_afresh(struct side *side, struct flow *first, struct flow *second, bool must_mend)
{
    side_remove(side);
    settle();
    side_insert(side, first->to);

    bool arrived = converse(first) && converse(second);
    require(arrived || !must_mend);
}

static void weft_starts_afresh(enum library library)
{
    struct stage stage = set_stage_both_ways(library, NULL);

    start_afresh(stage.weft, &stage.out, &stage.in, true);
}

static void the_other_starts_afresh(enum library library)
{
    struct stage stage = set_stage_both_ways(library, NULL);

    start_afresh(stage.other, &stage.in, &stage.out, stage.has_sessions);
}

static void the_other_gives_up_in_an_outage_and_starts_afresh(enum library library)
{
    struct stage stage = set_stage_both_ways(library, SETTINGS("peer.reconnect_timeout=20ms"));

    outage(&stage, &stage.in);
    require(!finish_message(&stage.in));
    for (struct answer late; take_answer(stage.other, &late) || take_answer(stage.weft, &late);)
        continue;
    errors = 0;
    start_afresh(stage.other, &stage.in, &stage.out, stage.has_sessions);
}

SUITE(outages_weft);

#define ROUNDS 300

static void start_write(const struct pair *pair, struct weft_remote target, uint32_t data)
{
    static uint64_t source;

    require_ok(weft_post(
        pair->a->ep, &(struct weft_request){sizeof(struct weft_request), WEFT_WRITE,
                                            .flags = WEFT_DATA, .peer = pair->to_b,
                                            .iov = &(struct iovec){&source, 8}, .iov_count = 1,
                                            .data = data, .remote = &target, .remote_count = 1}));
}

static struct weft_remote open_word(struct node *node)
{
    uint64_t *word = test_alloc(8);
    struct weft_region *region;

    require_ok(weft_region_open(node->context, word, 8, WEFT_REMOTE_WRITABLE, &region));
    return (struct weft_remote){(uintptr_t)word, 8, weft_region_key(region)};
}

TEST(outages_weft, messages_and_writes_with_data_take_effect_once_through_many)
{
    struct hosts hosts =
        hosts_open(QUICK ",reorder=yes", QUICK ",reorder=yes", SETTINGS(BY_READ), NULL);
    const struct pair *pair = &hosts.pair;
    const struct weft_remote word = open_word(pair->b);

    pair_greet(pair);
    settle();
    for (uint32_t round = 0; round < ROUNDS; round++) {
        const size_t length = (size_t[]){8, 30001, 300001, MIB + 1}[round % 7 % 4];
        void *sent = malloc(length), *got = malloc(length);
        char cut[40];

        test_case("round %u", round);
        pattern_fill(sent, length, round);
        snprintf(cut, sizeof(cut), "unresponsive_after=%u", round / 10 % 5);
        if (round % 10 == 0)
            change(round % 20 ? hosts.a : hosts.b, cut);
        require_ok(weft_recv(pair->b->ep, pair->to_a, got, length, 0, 0, 0, got));
        require_ok(weft_send(pair->a->ep, pair->to_b, sent, length, 0, 0, 0, sent));
        start_write(pair, word, round);
        if (round % 10 == 0) {
            const uint64_t end = now_ms() + 5;

            pump_until(now_ms() > end);
            change(round % 20 ? hosts.a : hosts.b, "unresponsive_after=0xffffffff");
        }
        await_ok(pair->b, got);
        await_ok(pair->a, sent);
        await_ok(pair->a, NULL);
        require_eq(await_kind(pair->b, WEFT_REMOTE_WRITE).data, round);
        require_pattern(got, length, round);
        free(sent);
        free(got);
    }
    settle();
    require_eq(untaken(pair->a) + untaken(pair->b), 0);
    require(weft_ep_stats(pair->a->ep)->reconnections + weft_ep_stats(pair->b->ep)->reconnections >
            0);
}

/* The writer never notices the outage in which its target gives it up. */
TEST(outages_weft, a_write_with_data_from_a_peer_without_sessions_reaches_a_target_that_lost_it)
{
    const char *device = plug(QUICK);
    struct pair pair = {node_on(device, SETTINGS(NO_SESSIONS)),
                        node_on(plug(QUICK), SETTINGS("peer.probe_interval=2ms"))};
    const struct weft_remote word = open_word(pair.b);
    struct node *neighbour = node_open_beside(pair.b);

    /* Its link keeps the address handle, without which the device would refuse the write. */
    pair_greet(&(struct pair){pair.a, neighbour, node_connect(pair.a, neighbour),
                              node_connect(neighbour, pair.a)});
    neighbour->paused = true;
    pair.to_b = node_connect(pair.a, pair.b);
    pair.to_a = WEFT_ANY_PEER;
    exchange(&pair, 1);
    settle();
    change(device, "unresponsive=yes");
    pump_until(weft_ep_stats(pair.b->ep)->failed_peers > 0);
    change(device, "unresponsive=no");
    start_write(&pair, word, 7);
    await_ok(pair.a, NULL);
    require_eq(await_kind(pair.b, WEFT_REMOTE_WRITE).data, 7);
    require_eq(route_count(pair.a, "write_direct"), 1);
}

SUITE(outages_released);
SUITE(outages_libfabric);

#define WITH_EACH(name)                                                                            \
    TEST(outages_weft, name)                                                                       \
    {                                                                                              \
        name(WEFT);                                                                                \
    }                                                                                              \
    TEST(outages_released, name)                                                                   \
    {                                                                                              \
        name(RELEASED_WEFT);                                                                       \
    }                                                                                              \
    TEST(outages_libfabric, name)                                                                  \
    {                                                                                              \
        name(getenv("WEFT_CONDA_PREFIX") ? CONDA_LIBFABRIC : SYSTEM_LIBFABRIC);                    \
    }

WITH_EACH(an_idle_client_is_heard_after_an_outage)
WITH_EACH(an_idle_client_outlasts_the_servers_patience)
WITH_EACH(weft_sends_into_an_outage)
WITH_EACH(weft_starts_afresh)
WITH_EACH(the_other_starts_afresh)
WITH_EACH(the_other_gives_up_in_an_outage_and_starts_afresh)
