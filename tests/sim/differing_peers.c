/* Peers whose configurations differ, from the start or from one moment to the next. */
#include "rig.h"
#include <stdlib.h>
#include <unistd.h>

#define LENGTH (100 * KIB)
#define WINDOW 24
#define FEW_PROTOCOLS "weft.protocols=proto_eager,proto_longcts"

SUITE(differing_peers);

static void require_traffic(struct pair pair)
{
    for (size_t length = 8; length <= 4 * MIB; length *= 4) {
        struct target target = target_open(pair.b, length, READ_WRITE);

        require_message(&pair, length, 0);
        await_ok(pair.a, post_write(pair.a, pair.to_b, target.range, 1, WEFT_DELIVERY));

        void *got = post_read(pair.a, pair.to_b, target.range, 0);

        await_ok(pair.a, got);
        require_pattern(got, length, 1);
    }
}

TEST(differing_peers, use_what_they_share_whatever_the_order_thresholds_and_devices)
{
    const char *const *sides[] = {
        NULL,
        SETTINGS("weft.protocols=proto_direct,proto_emul,proto_runt,proto_longread,proto_longcts,"
                 "proto_eager",
                 "route.longread.min_size=1K", "route.longread.priority=99"),
        SETTINGS("weft.protocols=proto_emul,proto_longcts,proto_eager", "hw_sim.mtu=1K"),
        SETTINGS("hw_sim.read=no", "hw_sim.write=no", "hw_sim.mtu=64K"),
    };

    for (size_t i = 0; i < COUNT(sides) * COUNT(sides); i++) {
        struct pair pair = strangers(sides[i / COUNT(sides)], sides[i % COUNT(sides)]);

        test_case("from %zu to %zu", i / COUNT(sides), i % COUNT(sides));
        require_traffic(pair);
        require_eq(fallback_count(pair.a, NULL, NULL, WEFT_OK), 0);
        pair_close(&pair);
    }
}

TEST(differing_peers, a_message_for_a_missing_module_is_rejected_and_the_next_one_arrives)
{
    struct pair pair =
        strangers(SETTINGS(PREFER("longcts"), "route.longcts.min_size=1K"),
                  SETTINGS("weft.protocols=proto_eager", "route.medium.max_size=unlimited"));
    void *early = post_send(pair.a, pair.to_b, LENGTH, 1, 0);

    require_text(await_status(pair.a, early, WEFT_ERR_REJECTED).error, "weft.protocols");
    require_eq(log_count(pair.b, "rejected a request"), 1);
    require_message(&pair, 8, 0);
    require_message(&pair, LENGTH, 0);
    require_idle(pair.b);
}

TEST(differing_peers, an_operation_that_they_cannot_share_names_the_missing_module)
{
    const char *const *no_emul = SETTINGS(FEW_PROTOCOLS);

    for (int greeted = 0; greeted < 2; greeted++) {
        struct pair pair = greeted ? friends(NULL, no_emul) : strangers(NULL, no_emul);
        struct target target = target_open(pair.b, 8, READ_WRITE);
        struct weft_completion failure =
            await(pair.a, post_fetch_add(pair.a, pair.to_b, target.range, 1));

        require(failure.status == WEFT_ERR_NO_ROUTE || failure.status == WEFT_ERR_REJECTED);
        require_text(failure.error, "proto_emul");
        require_message(&pair, LENGTH, 0);
    }
}

/* ---- Live swap ---- */

struct traffic {
    struct pair pair;
    void *sends[WINDOW], *receives[WINDOW];
    uint64_t sent;
};

/* Keeps a window of messages under way, and checks each as it arrives. */
static void keep_sending(struct traffic *traffic, uint64_t count)
{
    const struct pair *pair = &traffic->pair;

    for (; count > 0; count--, traffic->sent++) {
        size_t slot = traffic->sent % WINDOW;

        if (traffic->sent >= WINDOW) {
            await_ok(pair->a, traffic->sends[slot]);
            await_ok(pair->b, traffic->receives[slot]);
            require_pattern(traffic->receives[slot], LENGTH, traffic->sent - WINDOW);
        }
        traffic->receives[slot] = post_recv(pair->b, pair->to_a, LENGTH);
        traffic->sends[slot] = post_send(pair->a, pair->to_b, LENGTH, traffic->sent, 0);
    }
}

/* Once the window has turned over, only that route carries the messages. */
static void require_route(struct traffic *traffic, const char *route)
{
    keep_sending(traffic, 3 * WINDOW);

    uint64_t before = route_count(traffic->pair.a, route);

    keep_sending(traffic, 2 * WINDOW);
    require(route_count(traffic->pair.a, route) - before > WINDOW, "%s is not in use", route);
}

static int reconfigure(struct node *node, const char *first, const char *second)
{
    struct weft_context_attr attr = {
        .size = sizeof attr,
        .settings = SETTINGS("weft.hardware=hw_sim", "hw_sim.reorder=50us", first, second)};

    return weft_context_reconfigure(node->context, &attr);
}

TEST(differing_peers, routes_and_modules_change_under_verified_traffic)
{
    const char *const *few = SETTINGS("hw_sim.reorder=50us", FEW_PROTOCOLS);
    struct traffic traffic = {friends(few, few)};
    struct node *a = traffic.pair.a, *b = traffic.pair.b;

    require_route(&traffic, "longcts");
    require_ok(reconfigure(a, "route.longread.min_size=1K", "route.longread.priority=99"));
    require_route(&traffic, "longcts");
    require_ok(reconfigure(b, NULL, NULL));
    require_route(&traffic, "longread");
    require_ok(reconfigure(b, FEW_PROTOCOLS, NULL));
    require_route(&traffic, "longread"); /* a module that was loaded goes on serving */
    require_status(reconfigure(a, "route.longread.priority=high", NULL), WEFT_ERR_CONFIG);
    require_status(reconfigure(a, "hw_sim.mtu=2K", NULL), WEFT_ERR_CONFIG);
    require_route(&traffic, "longread");
    require_ok(reconfigure(a, FEW_PROTOCOLS, NULL));
    require_route(&traffic, "longcts");
    require_eq(weft_ep_stats(a->ep)->failed_operations + weft_ep_stats(b->ep)->failed_operations,
               0);
}

TEST(differing_peers, a_read_that_overtakes_the_news_of_its_module_can_still_fall_back)
{
    struct pair pair = friends(SETTINGS("hw_sim.reorder=50us", FEW_PROTOCOLS), NULL);

    meddle(ROSTER, WEFT_SIM_HOLD, 1);
    meddle(DEVICE_READ, WEFT_SIM_DENY, 1);
    require_ok(reconfigure(pair.a, "route.longread.min_size=1K", "route.longread.priority=99"));
    require_message(&pair, LENGTH, 0);
    require_eq(fallback_count(pair.a, "longread", "longcts", WEFT_ERR_READ_DENIED), 1);
}

static void write_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");

    require(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

TEST(differing_peers, a_followed_file_applies_when_it_changes_unless_it_is_wrong)
{
    char path[] = "follow-XXXXXX";

    require_eq(close(mkstemp(path)), 0);
    setenv("WEFT_CONFIG", path, 1);

    struct traffic traffic = {friends(SETTINGS("weft.follow=yes"), NULL)};
    struct node *a = traffic.pair.a;

    require_route(&traffic, "longcts");
    write_file(path, "[route.longread]\nmin_size = 1K\npriority = 99\n");
    while (!log_count(a, "applied") && traffic.sent < 1000) {
        sim->advance(world, 50 * MS);
        keep_sending(&traffic, 1);
    }
    require_route(&traffic, "longread");
    write_file(path, "[route.longread]\nmin_sise = 1M\n");
    run_for(2 * SECOND);
    unlink(path);
    require_eq(log_count(a, "min_sise"), 1);
    require_route(&traffic, "longread");
}
