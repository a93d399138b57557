/* Regions and buffers, apart from any one kind of hardware. */
#include "rig.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/resource.h>

SUITE(keys);

static void require_readable(const struct pair *pair, const struct window *window,
                             const char *hardware)
{
    void *got = test_alloc(window->whole.length);

    await_ok(pair->a, start_access(pair, WEFT_READ, got, window->whole, 0));
    require_pattern(got, window->whole.length, 1);
    require_text(weft_peer_hardware(pair->a->ep, pair->to_b), hardware);
    require_eq(route_count(pair->a, "read_direct"), 1);
}

TEST(keys, one_serves_on_every_device_with_the_low_half_that_one_chose)
{
    struct node *owner =
        node_open(SETTINGS("weft.hardware=hw_shm,hw_sim", "hw_sim.device_keys=yes"));
    struct node *near = node_open(SETTINGS("weft.hardware=hw_shm"));
    struct node *far = node_open(SETTINGS("weft.hardware=hw_sim", "hw_sim.device_keys=yes"));
    struct window window = window_open(owner, LENGTH, WEFT_REMOTE_READABLE);

    pattern_fill(window.bytes, LENGTH, 1);
    require_readable(&(struct pair){near, owner, node_connect(near, owner)}, &window, "hw_shm");
    require_readable(&(struct pair){far, owner, node_connect(far, owner)}, &window, "hw_sim");
}

TEST(keys, a_borrowed_one_serves_a_peer_that_prefers_other_hardware)
{
    struct pair pair = pair_on(route_named("longread"), SETTINGS("weft.hardware=hw_tcp,hw_shm"),
                               SETTINGS("weft.hardware=hw_shm,hw_tcp"));

    exchange(&pair, LENGTH);
    exchange(&(struct pair){pair.b, pair.a, pair.to_a, pair.to_b}, LENGTH);
    require_text(weft_peer_hardware(pair.a->ep, pair.to_b), "hw_tcp");
    require_text(weft_peer_hardware(pair.b->ep, pair.to_a), "hw_shm");
    require_eq(fallback_count(pair.a, NULL, NULL, WEFT_OK), 0);
    require_eq(fallback_count(pair.b, NULL, NULL, WEFT_OK), 0);
}

TEST(keys, every_bit_counts)
{
    struct pair pair = pair_on(route_named("read_direct"), NULL, NULL);
    struct window window = window_open(pair.b, 8, READ_WRITE);
    char got[8];

    for (int bit = 0; bit < 64; bit++) {
        struct weft_remote wrong = window.whole;

        wrong.key ^= (uint64_t)1 << bit;
        await_status(pair.a, start_access(&pair, WEFT_READ, got, wrong, 0), WEFT_ERR_ACCESS);
    }
    await_ok(pair.a, start_access(&pair, WEFT_READ, got, window.whole, 0));
}

TEST(keys, run_out_with_an_error_and_come_back)
{
    struct weft_context *context = node_open(NULL)->context;
    struct weft_region *region;

    for (uint32_t i = 1; i < WEFT_MAX_KEYS; i++)
        require_ok(weft_region_open(context, NULL, 0, 0, &region));
    require_status(weft_region_open(context, NULL, 0, 0, &region), WEFT_ERR_NO_REGISTRATION);
    require_text(weft_last_error(), "close regions");
    require_ok(weft_region_close(region));
    require_ok(weft_region_open(context, NULL, 0, 0, &region));
}

TEST(keys, a_region_that_a_device_refuses_leaves_no_trace)
{
    struct rig *rig = rig_open("hw_sim.max_registrations=1");
    struct window first = window_open(rig->pair.a, 8, READ_WRITE);
    struct weft_region *second;

    require_status(weft_region_open(rig->pair.a->context, first.bytes, 8, READ_WRITE, &second),
                   WEFT_ERR_NO_REGISTRATION);
    window_close(&first);
    require_eq(sender_registrations(rig), 0);
    require_ok(weft_region_open(rig->pair.a->context, first.bytes, 8, READ_WRITE, &second));
}

struct churn {
    struct weft_context *context;
    uint64_t word;
    _Atomic uint64_t key;
    atomic_bool over;
};

/* The word is 1 only while its region is open. Each round uses the same index again. */
static void *open_and_close(void *arg)
{
    struct churn *churn = arg;

    for (struct weft_region *region; !churn->over; churn->word = 0) {
        churn->word = 1;
        require_ok(weft_region_open(churn->context, &churn->word, 8, READ_WRITE, &region));
        churn->key = weft_region_key(region);
        usleep(20);
        while (weft_region_close(region) == WEFT_ERR_AGAIN)
            continue;
    }
    return NULL;
}

TEST(keys, a_request_that_races_with_closing_gets_the_open_region_or_a_refusal)
{
    struct pair pair = pair_on(route_named("read_short"), NULL, NULL);
    struct churn churn = {pair.b->context};
    unsigned served = 0, refused = 0;
    pthread_t thread;

    require(pthread_create(&thread, NULL, open_and_close, &churn) == 0);
    while (served < 1000 || refused < 10) {
        const struct weft_remote range = {(uintptr_t)&churn.word, 8, churn.key};
        uint64_t got = 0;
        int status = await(pair.a, start_access(&pair, WEFT_READ, &got, range, 0)).status;

        require(status == WEFT_OK ? got == 1 : status == WEFT_ERR_ACCESS);
        ++*(status ? &refused : &served);
    }
    churn.over = true;
    pthread_join(thread, NULL);
}

SUITE(buffers);

TEST(buffers, are_aligned_zeroed_and_freed_in_any_order)
{
    struct weft_context *context = node_open(NULL)->context;
    size_t descriptors = descriptor_count();
    uint8_t *buffers[50];

    for (size_t i = 0; i < COUNT(buffers); i++) {
        require_ok(weft_buffer_alloc(context, i * 1000, (void **)&buffers[i]));
        require_eq((uintptr_t)buffers[i] % getpagesize(), 0);
        require(all_zero(buffers[i], i * 1000));
    }
    require_status(weft_buffer_free(context, buffers[9] + 1), WEFT_ERR_INVALID);
    for (size_t i = 0; i < COUNT(buffers); i++)
        require_ok(weft_buffer_free(context, buffers[i * 7 % COUNT(buffers)]));
    require_status(weft_buffer_free(context, buffers[0]), WEFT_ERR_INVALID);
    require_eq(descriptor_count(), descriptors);
}

TEST(buffers, too_large_for_memory_or_the_file_size_limit_are_an_error)
{
    struct weft_context *context = node_open(NULL)->context;
    void *buffer;

    require_status(weft_buffer_alloc(context, SIZE_MAX, &buffer), WEFT_ERR_NO_MEMORY);
    require_status(weft_buffer_alloc(context, SIZE_MAX / 4, &buffer), WEFT_ERR_NO_MEMORY);
    require(setrlimit(RLIMIT_FSIZE, &(struct rlimit){64 * MIB, 64 * MIB}) == 0);
    require_status(weft_buffer_alloc(context, 65 * MIB, &buffer), WEFT_ERR_NO_MEMORY);
}
