/* What the cache keeps, what it gives up, and that the host does not feel it. */
#include "forbid.h"
#include "rig.h"

#include <fcntl.h>
#include <weft/config.h>

SUITE(cache);

TEST(cache, a_buffer_is_registered_once)
{
    struct rig *rig = rig_open(NULL);
    void *buffer = map_at(NULL, LENGTH), *shared;
    uint64_t key = rig_send(rig, buffer, LENGTH);

    require_eq(rig_send(rig, buffer, LENGTH), key);
    require_eq(rig_send(rig, buffer, LENGTH / 2), key);
    require_eq(sender_registrations(rig), 1);

    require_ok(weft_buffer_alloc(rig->pair.a->context, LENGTH, &shared));
    key = rig_send(rig, shared, LENGTH / 2);
    require_eq(rig_send(rig, shared, LENGTH / 2), key);
    require(rig_send(rig, shared, LENGTH) != key);
    require_ok(weft_buffer_free(rig->pair.a->context, shared));
    require_eq(sender_registrations(rig), 1);
}

TEST(cache, an_entry_serves_any_range_within_it_and_grows_by_overlap)
{
    struct rig *rig = rig_open(NULL);
    uint8_t *buffer = map_at(NULL, 2 * LENGTH);
    uint64_t key = rig_send(rig, buffer, LENGTH);

    require_eq(rig_send(rig, buffer + 1001, LENGTH / 2), key);
    key = rig_send(rig, buffer + LENGTH / 2, LENGTH);
    for (size_t offset = 0; offset <= LENGTH / 2; offset += 10007)
        require_eq(rig_send(rig, buffer + offset, LENGTH), key);
    require_eq(sender_registrations(rig), 1);
}

static void require_a_region_vouches(void *memory, struct rig *rig)
{
    struct weft_region *region;

    require_ok(weft_region_open(rig->pair.a->context, memory, 4 * LENGTH, 0, &region));
    uint64_t key = rig_send(rig, memory, LENGTH);
    require_eq(rig_send(rig, (uint8_t *)memory + 3 * LENGTH, LENGTH), key);
    require(key != weft_region_key(region));
    require_ok(weft_region_close(region));
    require_eq(sender_registrations(rig), 0);
}

TEST(cache, an_open_region_vouches_for_memory_that_cannot_be_watched)
{
    require_a_region_vouches(
        mmap(NULL, 4 * LENGTH, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0),
        rig_open(NULL));
}

TEST(cache, an_open_region_vouches_for_its_memory_with_no_monitor)
{
    forbid(SYS_userfaultfd);
    require_a_region_vouches(map_at(NULL, 4 * LENGTH), rig_open(NULL));
}

TEST(cache, sends_in_flight_from_one_buffer_share_a_registration)
{
    struct rig *rig = rig_open("memory.max_registrations=1");
    void *buffer = map_at(NULL, LENGTH);

    for (int i = 0; i < 10; i++)
        start_send(rig->pair.a, rig->pair.to_b, buffer, LENGTH, 0, 0);
    for (int i = 0; i < 10; i++)
        await_ok(rig->pair.b, start_recv(rig->pair.b, rig->pair.to_a, rig->target, LENGTH, 0, 0));
    settle();
    require_eq(route_count(rig->pair.a, "longread"), 10);
}

static void require_the_oldest_goes(const char *limit_of_2)
{
    struct rig *rig = rig_open(limit_of_2);
    uint8_t *first = map_at(NULL, 3 * LENGTH), *second = first + LENGTH, *third = second + LENGTH;
    uint64_t first_key = rig_send(rig, first, LENGTH), second_key = rig_send(rig, second, LENGTH);

    require_eq(rig_send(rig, first, LENGTH), first_key);
    rig_send(rig, third, LENGTH);
    require_eq(sender_registrations(rig), 2);
    require_eq(rig_send(rig, first, LENGTH), first_key);
    require(rig_send(rig, second, LENGTH) != second_key);

    struct window window = window_open(rig->pair.a, LENGTH, READ_WRITE);
    window_close(&window);
}

TEST(cache, idle_entries_go_before_the_configured_limit_causes_a_fallback)
{
    require_the_oldest_goes("memory.max_registrations=2");
}

TEST(cache, idle_entries_go_before_the_device_runs_out)
{
    require_the_oldest_goes("hw_sim.max_registrations=2");
}

TEST(cache, holds_a_bounded_number)
{
    struct rig *rig = rig_open(NULL);
    uint8_t *buffer = map_at(NULL, LENGTH);

    for (int i = 0; i < 1500; i++)
        rig_send(rig, buffer + i, 100);
    require(sender_registrations(rig) > 1000 && sender_registrations(rig) < 1030);
}

TEST(cache, forgets_a_key_whose_transfer_was_cut_short)
{
    struct rig *rig = rig_open(NULL);

    start_send(rig->pair.a, rig->pair.to_b, map_at(NULL, LENGTH), LENGTH, 1, WEFT_TAGGED);
    await_arrival(rig->pair.b, 1);
    require_eq(sender_registrations(rig), 1);
    node_close_ep(rig->pair.a);
    require_eq(sender_registrations(rig), 0);
}

static void keep_finding(void *kept, const char *subject, const char *finding, const char *remedy)
{
    snprintf(kept, 256, "%s: %s", subject, finding);
}

static void require_finding(const struct rig *rig, const char *part)
{
    char finding[256] = "";

    weft_config_probe_cache(weft_context_config(rig->pair.a->context), keep_finding, finding);
    require_text(finding, part);
}

static void require_off(struct rig *rig)
{
    void *buffer = map_at(NULL, LENGTH);
    uint64_t key = rig_send(rig, buffer, LENGTH);

    require(rig_send(rig, buffer, LENGTH) != key);
    require_eq(sender_registrations(rig), 0);
}

TEST(cache, can_be_turned_off)
{
    struct rig *rig = rig_open("memory.registration_cache=no");

    require_off(rig);
    require_finding(rig, "registration cache: off, as configured");
}

TEST(cache, is_off_and_says_so_where_unmapping_cannot_be_observed)
{
    forbid(SYS_userfaultfd);
    struct rig *rig = rig_open(NULL);

    require_off(rig);
    require_finding(rig, "off, since unmapping cannot be observed");
    require_eq(log_count(rig->pair.a, "unmapping cannot be observed"), 1);
}

TEST(cache, leaves_page_faults_and_mremap_as_they_were)
{
    struct rig *rig = rig_open(NULL);
    uint8_t *mapping = map_at(NULL, 4 * LENGTH);
    int zero = open("/dev/zero", O_RDONLY | O_CLOEXEC);

    require_finding(rig, "registration cache: on");
    rig_send(rig, mapping + LENGTH, LENGTH);
    require(all_zero(mapping, LENGTH));
    require_eq(read(zero, mapping + 2 * LENGTH, LENGTH), LENGTH);
    pattern_fill(mapping, 4 * LENGTH, 1);
    mapping = mremap(mapping, 4 * LENGTH, 64 * LENGTH, MREMAP_MAYMOVE);
    require(mapping != MAP_FAILED);
    require_pattern(mapping, 4 * LENGTH, 1);
}

static void unmap_and_linger(struct child *parent, void *buffer)
{
    require(munmap(buffer, LENGTH) == 0);
    child_barrier(parent);
    child_barrier(parent);
}

TEST(cache, a_forked_child_neither_disturbs_it_nor_keeps_munmap_waiting)
{
    size_t descriptors = descriptor_count();
    struct rig *rig = rig_open(NULL);
    void *buffer = map_at(NULL, LENGTH);
    uint64_t key = rig_send(rig, buffer, LENGTH);
    struct child child = child_start(unmap_and_linger, buffer);

    child_barrier(&child);
    require_eq(rig_send(rig, buffer, LENGTH), key);
    pair_close(&rig->pair);
    require(munmap(buffer, LENGTH) == 0);
    child_barrier(&child);
    child_join(&child);
    require_eq(descriptor_count(), descriptors);
}

static enum weft_sim_verdict note_write(void *range, const struct weft_sim_traffic *traffic)
{
    if (traffic->transfer && traffic->transfer->write)
        *(struct weft_remote *)range = traffic->transfer->remote;
    return WEFT_SIM_PASS;
}

TEST(cache, keeps_no_key_that_lets_a_peer_write)
{
    const char *const *pinning =
        SETTINGS("weft.hardware=hw_sim", "hw_sim.pins_memory=yes", "hw_sim.device_keys=yes");
    struct pair pair = pair_on(route_named("split"), pinning, pinning);
    uint8_t *target = map_at(NULL, LENGTH);
    struct weft_remote range = {0};
    struct weft_module *world;
    const struct weft_sim_service *sim =
        weft_hardware_service(pair.a->context, WEFT_SIM_SERVICE, WEFT_SIM_VERSION, &world);

    sim->watch(world, note_write, &range);
    op_t receive = start_recv(pair.b, pair.to_a, target, LENGTH, 0, 0);
    await_ok(pair.a, start_send(pair.a, pair.to_b, pattern_alloc(LENGTH, 1), LENGTH, 0, 0));
    await_ok(pair.b, receive);
    require_eq(range.length, LENGTH / 2);

    op_t write = start_access(&pair, WEFT_WRITE, test_alloc(range.length), range, WEFT_DELIVERY);
    await_status(pair.a, write, WEFT_ERR_ACCESS);
    require_pattern(target, LENGTH, 1);
}
