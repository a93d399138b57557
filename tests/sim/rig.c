#include "rig.h"
#include <malloc.h>

#define MAX_SIGHTINGS 4096

const struct weft_sim_service *sim;
struct weft_module *world;

static struct {
    struct sighting sightings[MAX_SIGHTINGS];
    size_t sighting_count;
    size_t counts[TRAFFIC_KINDS];
    enum weft_sim_verdict verdicts[TRAFFIC_KINDS];
    uint32_t verdicts_left[TRAFFIC_KINDS];
} tap;

/* ---- The tap ---- */

static unsigned kind_of(const struct weft_sim_traffic *traffic)
{
    if (traffic->packet)
        return traffic->packet[0];
    if (!traffic->transfer->write)
        return DEVICE_READ;
    return traffic->transfer->has_data ? DEVICE_WRITE_DATA : DEVICE_WRITE;
}

static enum weft_sim_verdict watch(void *unused, const struct weft_sim_traffic *traffic)
{
    struct sighting now = {kind_of(traffic), traffic->from, traffic->to, .length = traffic->length};

    if (traffic->packet) {
        memcpy(now.bytes, traffic->packet,
               now.length < sizeof now.bytes ? now.length : sizeof now.bytes);
        now.flags = u32_at(now, 0) >> 16;
    }
    if (tap.sighting_count < MAX_SIGHTINGS)
        tap.sightings[tap.sighting_count++] = now;
    tap.counts[now.kind]++;
    if (!tap.verdicts_left[now.kind])
        return WEFT_SIM_PASS;
    tap.verdicts_left[now.kind]--;
    return tap.verdicts[now.kind];
}

void tap_clear(void)
{
    memset(&tap, 0, sizeof tap);
}

size_t seen(unsigned kind)
{
    return tap.counts[kind];
}

struct sighting sighting(unsigned kind, size_t index)
{
    pump_until(seen(kind) > index);
    for (size_t i = 0; i < tap.sighting_count; i++)
        if (tap.sightings[i].kind == kind && index-- == 0)
            return tap.sightings[i];
    test_fail(__FILE__, __LINE__, "sighting", " is past what the tap keeps");
}

void meddle(unsigned kind, enum weft_sim_verdict verdict, uint32_t times)
{
    tap.verdicts[kind] = verdict;
    tap.verdicts_left[kind] = times;
}

uint64_t u64_at(struct sighting packet, size_t offset)
{
    uint64_t value;

    memcpy(&value, packet.bytes + offset, sizeof value);
    return value;
}

uint32_t u32_at(struct sighting packet, size_t offset)
{
    return (uint32_t)u64_at(packet, offset);
}

/* ---- Nodes ---- */

struct weft_module *device_of(const struct node *node)
{
    struct weft_module *device;

    sim = weft_hardware_service(node->context, WEFT_SIM_SERVICE, WEFT_SIM_VERSION, &device);
    require(sim, "%s", weft_last_error());
    return device;
}

struct node *sim_open(const char *const *settings)
{
    const char *list[48] = {"weft.hardware=hw_sim"};

    for (size_t count = 1; settings && *settings; count++) {
        require(count + 1 < COUNT(list));
        list[count] = *settings++;
    }

    struct node *node = node_open(list);

    world = device_of(node);
    sim->watch(world, watch, NULL);
    return node;
}

struct pair strangers(const char *const *a_settings, const char *const *b_settings)
{
    struct pair pair;

    tap_clear();
    pair.a = sim_open(a_settings);
    pair.b = sim_open(b_settings);
    pair.to_b = node_connect(pair.a, pair.b);
    pair.to_a = node_connect(pair.b, pair.a);
    return pair;
}

struct pair friends(const char *const *a_settings, const char *const *b_settings)
{
    struct pair pair = strangers(a_settings, b_settings);

    require_message(&pair, 0, 0);
    run_for(10 * MS);
    tap_clear();
    return pair;
}

weft_sim_node_t id_of(const struct node *node)
{
    weft_sim_node_t id = sim->node(world, &node->address);

    require(id);
    return id;
}

const char *name_of(struct node *node)
{
    return weft_ep_stats(node->ep)->endpoint;
}

void run_for(uint64_t ns)
{
    uint64_t end_ns = weft_now_ns(world) + ns;

    pump_until(weft_now_ns(world) >= end_ns);
}

void require_idle(struct node *node)
{
    run_for(200 * MS);
    require_eq(weft_ep_stats(node->ep)->operations, 0);
    if (untaken(node)) {
        struct weft_completion extra = await_next(node);

        require(false, "an extra completion of kind %u: %s", extra.kind,
                extra.error ? extra.error : "success");
    }
}

/* Present only under a sanitizer, whose allocator mallinfo2() does not see. */
extern size_t __sanitizer_get_current_allocated_bytes(void) __attribute__((weak));

size_t heap_in_use(void)
{
    if (__sanitizer_get_current_allocated_bytes)
        return __sanitizer_get_current_allocated_bytes();

    struct mallinfo2 heap = mallinfo2();

    return heap.uordblks + heap.hblkhd;
}

/* ---- Operations ---- */

struct target target_open(struct node *node, size_t length, uint32_t access)
{
    struct target target = {.bytes = test_alloc(length)};

    require_ok(weft_region_open(node->context, target.bytes, length, access, &target.region));
    target.range =
        (struct weft_remote){(uintptr_t)target.bytes, length, weft_region_key(target.region)};
    return target;
}

void *post_send(struct node *from, weft_peer_t to, size_t length, uint64_t seed, uint32_t flags)
{
    void *buffer = pattern_alloc(length, seed);

    require_ok(weft_send(from->ep, to, buffer, length, 0, THE_DATA, flags, buffer));
    return buffer;
}

void *post_recv(struct node *node, weft_peer_t from, size_t length)
{
    void *buffer = test_alloc(length);

    require_ok(weft_recv(node->ep, from, buffer, length, 0, 0, 0, buffer));
    return buffer;
}

static void *post(struct node *from, struct weft_request request, struct weft_remote range,
                  void *buffer)
{
    request.size = sizeof request;
    request.context = buffer;
    request.iov = &(struct iovec){buffer, range.length};
    request.remote = &range;
    request.iov_count = request.remote_count = 1;
    request.data = THE_DATA;
    request.datatype = WEFT_UINT64;
    request.atomic_op = WEFT_ATOMIC_SUM;
    require_ok(weft_post(from->ep, &request));
    return buffer;
}

void *post_write(struct node *from, weft_peer_t to, struct weft_remote range, uint64_t seed,
                 uint32_t flags)
{
    return post(from, (struct weft_request){.kind = WEFT_WRITE, .peer = to, .flags = flags}, range,
                pattern_alloc(range.length, seed));
}

void *post_read(struct node *from, weft_peer_t to, struct weft_remote range, uint32_t flags)
{
    return post(from, (struct weft_request){.kind = WEFT_READ, .peer = to, .flags = flags}, range,
                test_alloc(range.length));
}

static void *holding(uint64_t value)
{
    return memcpy(test_alloc(sizeof value), &value, sizeof value);
}

void *post_add(struct node *from, weft_peer_t to, struct weft_remote range, uint64_t amount,
               uint32_t flags)
{
    return post(from, (struct weft_request){.kind = WEFT_ATOMIC, .peer = to, .flags = flags}, range,
                holding(amount));
}

void *post_fetch_add(struct node *from, weft_peer_t to, struct weft_remote range, uint64_t amount)
{
    void *buffer = holding(amount);

    return post(from, (struct weft_request){.kind = WEFT_ATOMIC, .peer = to, .result = buffer},
                range, buffer);
}

void *post_flush(struct node *from, weft_peer_t to)
{
    struct weft_request request = {
        .size = sizeof request, .kind = WEFT_FLUSH, .peer = to, .context = test_alloc(1)};

    require_ok(weft_post(from->ep, &request));
    return request.context;
}

void require_message(const struct pair *pair, size_t length, uint32_t flags)
{
    void *got = post_recv(pair->b, pair->to_a, length);

    await_ok(pair->a, post_send(pair->a, pair->to_b, length, length, flags));
    require_eq(await_ok(pair->b, got).length, length);
    require_pattern(got, length, length);
}

/* ---- Puppets ---- */

struct puppet puppet_open(struct node *node)
{
    struct puppet puppet = {.node = node};

    puppet.id = sim->add_puppet(device_of(node), &puppet.address);
    require(puppet.id, "%s", weft_last_error());
    require_ok(weft_peer_insert(node->ep, &puppet.address, NULL, &puppet.peer));
    return puppet;
}

void puppet_send(const struct puppet *puppet, uint8_t type, uint16_t flags, struct words header,
                 const void *payload, size_t length)
{
    bool is_request = type >= EAGER_RTM;
    uint32_t *packet = test_alloc(4 + 4 * header.count + 40 + length), *at = packet;

    *at++ = type | 4 << 8 | (uint32_t)(flags | is_request) << 16;
    at = mempcpy(at, header.at, 4 * header.count);
    if (is_request) {
        *at++ = 36;
        at = mempcpy(at, puppet->address.bytes, 36);
    }
    if (length)
        memcpy(at, payload, length);
    require_ok(
        sim->inject(world, puppet->id, id_of(puppet->node), packet, 4 * (at - packet) + length));
}

void puppet_greet(const struct puppet *puppet, uint64_t features)
{
    size_t before = seen(HANDSHAKE);
    uint32_t connid;

    memcpy(&connid, puppet->address.bytes + 20, sizeof connid);
    puppet_send(puppet, EAGER_RTW, 0, WORDS(0), NULL, 0);
    puppet_send(puppet, HANDSHAKE, 0x8002, WORDS(4, WIDE(features), connid, 0, 0xefa1, 0), NULL, 0);
    sighting(HANDSHAKE, before);
    run_for(MS);
}
