/* How often memory is registered, by the device's own count, and what happens when that fails. */
#include <string.h>
#include <sys/mman.h>

#include "host.h"

#define SIZE (2 * MIB)
#define READ_WRITE (WEFT_REMOTE_READABLE | WEFT_REMOTE_WRITABLE)

SUITE(registration);

struct bench {
    struct hosts hosts;
    uint8_t *here, *there;
    uint64_t key;
};

static uint8_t *map(void *address, int flags)
{
    void *memory = mmap(address, SIZE, PROT_READ | PROT_WRITE, MAP_ANONYMOUS | flags, -1, 0);

    require(memory != MAP_FAILED);
    return memory;
}

static struct bench bench_open(const char *keys, int map_flags)
{
    const char *const *small = SETTINGS("hw_efa.send_depth=16", "hw_efa.receive_depth=16");
    struct bench bench = {hosts_open(keys, "", small, small), map(NULL, map_flags),
                          test_alloc(SIZE)};
    struct weft_region *region;

    require_ok(
        weft_region_open(bench.hosts.pair.b->context, bench.there, SIZE, READ_WRITE, &region));
    bench.key = weft_region_key(region);
    return bench;
}

static struct weft_region *open_here(const struct bench *bench, uint32_t access)
{
    struct weft_region *region;

    require_ok(weft_region_open(bench->hosts.pair.a->context, bench->here, SIZE, access, &region));
    return region;
}

static void start(const struct bench *bench, enum weft_kind kind, size_t offset, size_t length)
{
    const struct pair *pair = &bench->hosts.pair;

    require_ok(weft_post(
        pair->a->ep,
        &(struct weft_request){
            sizeof(struct weft_request), kind, .peer = pair->to_b, .context = bench->here,
            .iov = &(struct iovec){bench->here + offset, length}, .iov_count = 1,
            .remote = &(struct weft_remote){(uintptr_t)bench->there + offset, length, bench->key},
            .remote_count = 1}));
}

/* Moves and checks `count` pieces from different offsets. Returns the registrations it took. */
static uint64_t move(const struct bench *bench, enum weft_kind kind, size_t length, size_t count)
{
    static uint64_t seed;
    const uint64_t before = device_registrations(bench->hosts.a);
    struct node *node = bench->hosts.pair.a;
    const uint64_t counted = weft_ep_stats(node->ep)->registrations;

    for (size_t i = 0; i < count; i++) {
        const size_t offset = i * 104729 % (SIZE - length);

        pattern_fill((kind == WEFT_READ ? bench->there : bench->here) + offset, length, ++seed);
        start(bench, kind, offset, length);
        await_ok(node, bench->here);
        require_pattern((kind == WEFT_READ ? bench->here : bench->there) + offset, length, seed);
    }
    require_eq(fallback_count(node, NULL, NULL, WEFT_OK), 0);
    const uint64_t made = device_registrations(bench->hosts.a) - before;
    require_eq(weft_ep_stats(node->ep)->registrations - counted, made);
    return made;
}

TEST(registration, transfers_up_to_a_packet_need_none)
{
    struct bench bench = bench_open("", MAP_SHARED);

    require_eq(move(&bench, WEFT_WRITE, 8, 2000) + move(&bench, WEFT_READ, 8, 2000), 0);
    require_eq(move(&bench, WEFT_WRITE, 8928, 3) + move(&bench, WEFT_READ, 8928, 3), 0);
    require_eq(move(&bench, WEFT_WRITE, 8929, 3), 3);
}

TEST(registration, transfers_within_a_region_use_its_own)
{
    struct bench bench = bench_open("", MAP_SHARED);

    open_here(&bench, READ_WRITE);
    require_eq(move(&bench, WEFT_WRITE, 20000, 200) + move(&bench, WEFT_READ, 20000, 200), 0);
}

TEST(registration, a_region_with_no_access_is_registered_once_on_first_use)
{
    struct bench bench = bench_open("", MAP_SHARED);

    open_here(&bench, 0);
    require_eq(move(&bench, WEFT_READ, 20000, 200), 1);
    require_eq(move(&bench, WEFT_WRITE, 20000, 200), 0);
}

TEST(registration, the_cache_comes_to_hold_a_buffer_that_is_used_piecemeal)
{
    struct bench bench = bench_open("", MAP_PRIVATE);

    require(move(&bench, WEFT_WRITE, 256 * KIB, 200) < 30);
    require_eq(move(&bench, WEFT_WRITE, 100 * KIB, 19), 0);
}

TEST(registration, a_region_too_large_to_lock_is_registered_piece_by_piece)
{
    struct bench bench = bench_open("memlock_kib=3600", MAP_PRIVATE); /* for both sides together */

    open_here(&bench, 0);
    require_eq(move(&bench, WEFT_WRITE, 100 * KIB, 15), 15);
}

/* As when an MPI's cache has yet to close it. The device refuses a key whose pages have gone. */
TEST(registration, a_region_whose_memory_was_replaced_is_not_used)
{
    struct bench bench = bench_open("", MAP_PRIVATE);

    open_here(&bench, READ_WRITE);
    map(bench.here, MAP_PRIVATE | MAP_FIXED);
    require_eq(move(&bench, WEFT_WRITE, 20000, 1), 1);
}

TEST(registration, a_region_closes_only_after_the_transfers_that_use_it)
{
    struct bench bench = bench_open("", MAP_PRIVATE);
    struct weft_region *region = open_here(&bench, READ_WRITE);

    move(&bench, WEFT_WRITE, 8, 1);
    start(&bench, WEFT_WRITE, 0, SIZE);
    require_status(weft_region_close(region), WEFT_ERR_AGAIN);
    await_ok(bench.hosts.pair.a, bench.here);
    require_ok(weft_region_close(region));
}

TEST(registration, a_region_that_the_device_fails_to_give_up_is_not_reported_closed)
{
    struct bench bench = bench_open("max_mr=2", MAP_PRIVATE);
    struct weft_region *region = open_here(&bench, READ_WRITE);

    change(bench.hosts.a, "fail_deregister=1");
    require_status(weft_region_close(region), WEFT_ERR_HARDWARE);
    require_text(weft_last_error(), "did not give up");
    require_ok(weft_region_close(region));
    open_here(&bench, READ_WRITE);
}

#define OPTIONAL "weft.hardware=hw_efa?, hw_tcp"

TEST(registration, an_optional_device_that_gave_the_endpoint_no_port_does_not_break_regions)
{
    struct pair pair =
        hosts_open("", "memlock_kib=64", SETTINGS(OPTIONAL), SETTINGS(OPTIONAL)).pair;

    require_ok(write_across(&pair, SIZE, 0).status);
    require_text(weft_peer_hardware(pair.a->ep, pair.to_b), "hw_tcp");
}

TEST(registration, endpoints_and_regions_agree_on_whether_an_optional_device_is_in_use)
{
    const char *device = plug("max_mr=0");
    struct node *node = node_on(device, SETTINGS(OPTIONAL));
    struct weft_region *region;
    char byte;

    require_ok(weft_region_open(node->context, &byte, 1, READ_WRITE, &region));
    change(device, "max_mr=1");
    require_eq(weft_ep_stats(node_open_beside(node)->ep)->hardware_count, 1);
    require_ok(weft_region_close(region));
    require_eq(weft_ep_stats(node_open_beside(node)->ep)->hardware_count, 2);
    require_status(weft_region_open(node->context, &byte, 1, READ_WRITE, &region),
                   WEFT_ERR_NO_REGISTRATION);
}

TEST(registration, an_endpoint_makes_do_with_the_usual_limit_on_locked_memory)
{
    struct pair pair = hosts_open("memlock_kib=8192", "", NULL, NULL).pair;

    require_text(pair.a->log, "768 packet buffers in place of 1536");
    exchange(&pair, 4 * MIB);
}
