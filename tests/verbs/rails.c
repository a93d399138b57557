/* Two devices at each end: rxe0 and rxe1 share a subnet, and rxe2 and rxe3 another. */
#include "support.h"
#include <stdio.h>
#include <string.h>

#define LONG MIB

SUITE(rails);

static const struct weft_rail_stats *rail(const struct node *node, const char *name)
{
    const struct weft_stats *stats = weft_ep_stats(node->ep);
    static const struct weft_rail_stats unopened;

    for (size_t i = 0; i < stats->rail_count; i++)
        if (strcmp(stats->rails[i].name, name) == 0)
            return &stats->rails[i];
    return &unopened;
}

/* As the kernel has counted them. */
static uint64_t bytes_on_cable(int number)
{
    char path[64];
    unsigned long long bytes;

    snprintf(path, sizeof(path), "/sys/class/net/cable%d/statistics/rx_bytes", number);

    FILE *file = fopen(path, "re");

    require(file && fscanf(file, "%llu", &bytes) == 1); /* NOLINT(cert-err34-c): it fits */
    fclose(file);
    return bytes;
}

static void await_both_rails(const struct pair *pair)
{
    pump_until(rail(pair->a, "rxe0:1")->peers && rail(pair->a, "rxe2:1")->peers &&
               rail(pair->b, "rxe1:1")->peers && rail(pair->b, "rxe3:1")->peers);
}

static struct pair pair_with_rails(void)
{
    struct pair pair = pair_open(SETTINGS("weft.hardware=hw_verbs", "hw_verbs.device=rxe0, rxe2"),
                                 SETTINGS("weft.hardware=hw_verbs", "hw_verbs.device=rxe1, rxe3"));

    carry(&pair, pattern_alloc(LONG, 1), LONG, 1);
    await_both_rails(&pair);
    return pair;
}

/* It takes a few rounds: a key is learnt in the first, and under emulation shares are chance. */
static void require_spread(const struct pair *pair, uint32_t kind)
{
    const int first = kind == WEFT_READ, second = first + 2;
    const uint64_t before[] = {bytes_on_cable(first), bytes_on_cable(second)};
    uint8_t *near = test_alloc(LONG), *far = test_alloc(LONG);
    const struct weft_remote remote = {(uintptr_t)far, LONG, key_of(pair->b, far, LONG)};

    for (uint64_t round = 1; bytes_on_cable(first) < before[0] + LONG / 8 ||
                             bytes_on_cable(second) < before[1] + LONG / 8;
         round++) {
        require(round <= 200, "kind %u leaves a cable unused", kind);
        pattern_fill(kind == WEFT_READ ? far : near, LONG, round);
        if (kind == WEFT_SEND) {
            carry(pair, near, LONG, round);
            continue;
        }
        reach(pair, kind, 0, near, remote);
        await_ok(pair->a, near);
        require_pattern(kind == WEFT_READ ? near : far, LONG, round);
    }
}

TEST(rails, share_messages_reads_and_writes)
{
    struct pair pair = pair_with_rails();

    for (uint32_t kind = WEFT_SEND; kind <= WEFT_READ; kind++)
        require_spread(&pair, kind);
    require_eq(weft_ep_stats(pair.a->ep)->fallback_count, 0);
}

/* The session's own link is on one of the two. */
TEST(rails, carry_on_without_either_and_take_it_back)
{
    struct pair pair = pair_with_rails();

    for (int cable = 0; cable <= 2; cable += 2) {
        uint8_t *source = pattern_alloc(LONG, cable), *far = test_alloc(LONG);

        reach(&pair, WEFT_WRITE, 0, source,
              (struct weft_remote){(uintptr_t)far, LONG, key_of(pair.b, far, LONG)});
        pump();
        set_cable(cable, "down");
        await_ok(pair.a, source);
        require_pattern(far, LONG, cable);
        carry(&pair, source, LONG, cable);
        require_eq(rail(pair.a, cable ? "rxe2:1" : "rxe0:1")->peers, 0);
        set_cable(cable, "up");
        await_both_rails(&pair);
        require_spread(&pair, WEFT_WRITE);
    }
    require_eq(weft_ep_stats(pair.a->ep)->failed_operations, 0);
}
