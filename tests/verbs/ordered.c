/* What the core makes of a connection's order and of the adapter's atomics, and where it must not.
 */
#include "support.h"
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <string.h>

#define FRAGILE "peer.reconnect_timeout=0"

SUITE(ordered);

/* Soft-RoCE does not claim that its atomics exclude the processor's, but on one processor they do.
 */
static unsigned coherent_devices; /* rxe0 and rxe1, as bits */

__attribute__((visibility("default"))) int ibv_query_device(struct ibv_context *context,
                                                            struct ibv_device_attr *limits)
{
    __typeof__(ibv_query_device) *real =
        dlsym(dlopen("libibverbs.so.1", RTLD_NOW), "ibv_query_device");
    const int error = real(context, limits);

    if (coherent_devices >> (context->device->name[3] - '0') & 1)
        limits->atomic_cap = IBV_ATOMIC_GLOB;
    return error;
}

struct scene {
    struct pair pair;
    uint64_t *words; /* of b */
    uint64_t key;
};

static struct scene scene_with(unsigned coherent, const char *setting, const char *another)
{
    coherent_devices = coherent;

    struct scene scene = {
        pair_open(SETTINGS(HERE, setting, another), SETTINGS(THERE, setting, another)),
        test_alloc(MIB)};

    scene.key = key_of(scene.pair.b, scene.words, MIB);
    pair_greet(&scene.pair);
    settle();
    return scene;
}

static struct scene scene_open(unsigned coherent, const char *setting)
{
    return scene_with(coherent, setting, NULL);
}

static struct weft_remote word(const struct scene *scene, size_t index)
{
    return (struct weft_remote){(uintptr_t)&scene->words[index], sizeof(uint64_t), scene->key};
}

/* ---- Fences ---- */

/* Returns how many requests the device got for a write and a fenced one, with no progress. */
static uint64_t write_and_flag(const struct scene *scene, uint8_t *bytes, uint64_t *flag)
{
    const uint64_t before = counter(scene->pair.a, "work_requests");

    reach(&scene->pair, WEFT_WRITE, 0, bytes,
          (struct weft_remote){(uintptr_t)&scene->words[1], MIB / 2, scene->key});
    reach(&scene->pair, WEFT_WRITE, WEFT_FENCE, flag, word(scene, 0));
    return counter(scene->pair.a, "work_requests") - before;
}

TEST(ordered, a_write_follows_a_write_through_a_fence_and_a_message_does_not)
{
    const struct scene scene = scene_open(0, FRAGILE);
    struct node *a = scene.pair.a;

    for (uint64_t flag = 1; flag <= 2; flag++) {
        uint8_t *bytes = pattern_alloc(MIB / 2, flag);

        require_eq(write_and_flag(&scene, bytes, &flag), 2);

        const uint64_t requests = counter(a, "work_requests");

        require_ok(weft_send(a->ep, scene.pair.to_b, NULL, 0, 0, 0, 0, a));
        require_eq(counter(a, "work_requests"), requests);
        await_ok(a, a);
        require_eq(untaken(a), 2);
        await_ok(a, bytes);
        await_ok(a, &flag);
        require_eq(scene.words[0], flag);
        require_pattern(&scene.words[1], MIB / 2, flag);
    }
}

TEST(ordered, a_fence_waits_for_a_read)
{
    const struct scene scene = scene_open(0, FRAGILE);
    const uint64_t before = counter(scene.pair.a, "work_requests");
    uint64_t value, other = 1;

    scene.words[0] = 7;
    reach(&scene.pair, WEFT_READ, 0, &value, word(&scene, 0));
    reach(&scene.pair, WEFT_WRITE, 0, &other, word(&scene, 2));
    reach(&scene.pair, WEFT_WRITE, WEFT_FENCE, &value, word(&scene, 1));
    require_eq(counter(scene.pair.a, "work_requests") - before, 2);
    await_ok(scene.pair.a, &value);
    await_ok(scene.pair.a, &value);
    require_eq(scene.words[1], 7);
}

TEST(ordered, a_fence_waits_where_the_write_before_it_could_be_repeated)
{
    const struct scene scene = scene_open(0, "peer.rails=1");
    uint64_t flag = 1;

    require_eq(write_and_flag(&scene, pattern_alloc(MIB / 2, 1), &flag), 1);
    await_ok(scene.pair.a, &flag);
}

/* ---- Atomics ---- */

static void fetch(const struct scene *scene, uint32_t atomic_op, uint64_t operand, uint64_t compare,
                  uint64_t *previous)
{
    const struct weft_remote remote = word(scene, 0);

    require_ok(weft_post(scene->pair.a->ep, &(struct weft_request){
                                                .size = sizeof(struct weft_request),
                                                .kind = WEFT_ATOMIC,
                                                .peer = scene->pair.to_b,
                                                .context = previous,
                                                .iov = &(struct iovec){&operand, sizeof(operand)},
                                                .iov_count = 1,
                                                .remote = &remote,
                                                .remote_count = 1,
                                                .datatype = WEFT_UINT64,
                                                .atomic_op = atomic_op,
                                                .compare = &compare,
                                                .result = previous,
                                            }));
}

/* Adds 1. In packets, the target has to answer. */
static bool adds_by_hardware(const struct scene *scene)
{
    const uint64_t answers = counter(scene->pair.b, "work_requests"), before = scene->words[0];
    uint64_t previous;

    fetch(scene, WEFT_ATOMIC_SUM, 1, 0, &previous);
    await_ok(scene->pair.a, &previous);
    require(previous == before && scene->words[0] == before + 1);
    return counter(scene->pair.b, "work_requests") == answers;
}

/* pair_greet() sent a message, and only the answer to an atomic shows that it was taken. */
static struct scene settled_scene(unsigned coherent, const char *setting)
{
    const struct scene scene = scene_open(coherent, setting);

    require(!adds_by_hardware(&scene));
    return scene;
}

TEST(ordered, atomics_by_the_adapter_need_no_call_by_the_target)
{
    const struct scene scene = settled_scene(3, FRAGILE);
    uint64_t previous[3];

    scene.pair.b->paused = true;
    fetch(&scene, WEFT_ATOMIC_SUM, 0x100000004, 0, &previous[0]);
    fetch(&scene, WEFT_ATOMIC_SWAP_EQ, 8, 6, &previous[1]);
    fetch(&scene, WEFT_ATOMIC_SWAP_EQ, 9, 0x100000005, &previous[2]);
    for (int i = 0; i < 3; i++)
        await_ok(scene.pair.a, &previous[i]);
    require(previous[0] == 1 && previous[1] == 0x100000005 && previous[2] == 0x100000005);
    require_eq(scene.words[0], 9);
}

TEST(ordered, atomics_by_the_adapter_and_in_packets_keep_one_order)
{
    const struct scene scene = settled_scene(3, FRAGILE);
    uint64_t previous[6], expected = 1;

    for (int round = 0; round < 8; round++) {
        /* The adapter cannot multiply. */
        for (int i = 0; i < 6; i++)
            fetch(&scene, i == round ? WEFT_ATOMIC_PROD : WEFT_ATOMIC_SUM, 3, 0, &previous[i]);
        for (int i = 0; i < 6; i++) {
            await_ok(scene.pair.a, &previous[i]);
            require_eq(previous[i], expected);
            expected = i == round ? expected * 3 : expected + 3;
        }
    }
    require(adds_by_hardware(&scene));
    carry(&scene.pair, pattern_alloc(8, 1), 8, 1);
    require(!adds_by_hardware(&scene));
}

TEST(ordered, an_atomic_does_not_overtake_the_first_message_where_numbers_wrap)
{
    const struct scene scene = scene_with(3, FRAGILE, "peer.first_msg_id=4294967295");

    require(!adds_by_hardware(&scene));
    require(adds_by_hardware(&scene));
}

TEST(ordered, atomics_go_in_packets_unless_both_adapters_are_coherent_and_links_final)
{
    for (unsigned coherent = 0; coherent <= 3; coherent++) {
        const struct scene scene =
            settled_scene(coherent, coherent == 3 ? "peer.rails=1" : FRAGILE);

        require(!adds_by_hardware(&scene), "with devices %u", coherent);
    }
}
