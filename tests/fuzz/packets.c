/* Every packet decoder, within live endpoints on the simulator. The peer is Weft, whose packets are
 * changed, repeated, held and lost on the way, or a puppet that says only what the input does. */
#include "scene.h"

#include <weft/inspect.h>
#include <weft/sim.h>

#define INPUTS_PER_WORLD 256 /* a world remembers every node that it has had */
#define COMMON "weft.hardware=hw_sim", "hw_sim.mtu=1K", "hw_sim.idle_step=50ms", SMALL_ROUTES
/* With the cache, a peer that lies about having finished may go on reading: see docs/security.md.
 */
#define LIKE_EFA                                                                                   \
    "hw_sim.raw_address=yes", "hw_sim.device_keys=yes", "hw_sim.pins_memory=yes",                  \
        "memory.registration_cache=no"
#define EMULATED "route.write_direct.max_size=8", "route.read_direct.max_size=8"

static const char *const *const flavours[] = {
    (const char *[]){COMMON, LIKE_EFA, NULL},
    (const char *[]){COMMON, LIKE_EFA, EMULATED, "memory.max_registrations=1", NULL},
    (const char *[]){COMMON, EMULATED, "hw_sim.instant=yes", "hw_sim.reports_death=yes", NULL},
    (const char *[]){COMMON, "hw_sim.read=no", "hw_sim.write=no", "hw_sim.queue_depth=2", NULL},
};
#define RAW_FLAVOURS 2

struct edit {
    uint8_t offset;
    uint8_t width;
    bool adds;
    uint64_t value;
};

struct sighting {
    weft_sim_node_t from, to;
    size_t length;
    uint8_t bytes[MAX_FORGERY];
};

static struct stage {
    struct weft_context *context;
    const struct weft_sim_service *sim;
    struct weft_module *world;
    weft_sim_node_t nodes[2];
    unsigned traffic; /* counts packets and transfers */
    struct edit edits[16];
    enum weft_sim_verdict verdicts[16];
    unsigned packets;
    struct sighting seen[16];
} stage;

static struct edit take_edit(struct input *input)
{
    uint8_t style = take_byte(input), width = 1 << style % 4;

    return (struct edit){take_byte(input) % 128, width, style & 4, take_number(input, width)};
}

static void apply(struct edit edit, uint8_t *packet, size_t length)
{
    uint64_t old = 0;

    if (edit.offset + edit.width > length)
        return;
    memcpy(&old, packet + edit.offset, edit.width);
    edit.value += edit.adds ? old : 0;
    memcpy(packet + edit.offset, &edit.value, edit.width);
}

static enum weft_sim_verdict watch(void *arg, const struct weft_sim_traffic *traffic)
{
    unsigned turn = stage.traffic++ % COUNT(stage.edits);
    enum weft_sim_verdict verdict = stage.verdicts[turn];

    if (traffic->packet) {
        struct sighting *seen = &stage.seen[stage.packets++ % COUNT(stage.seen)];

        insist(traffic->length <= MAX_FORGERY);
        *seen = (struct sighting){traffic->from, traffic->to, traffic->length};
        memcpy(seen->bytes, traffic->packet, traffic->length);
        apply(stage.edits[turn], traffic->packet, traffic->length);
    }
    stage.edits[turn] = (struct edit){0};
    stage.verdicts[turn] = WEFT_SIM_PASS;
    if (verdict == (traffic->packet ? WEFT_SIM_DENY : WEFT_SIM_BOUNCE))
        return traffic->packet || !traffic->transfer->has_data ? WEFT_SIM_PASS : verdict;
    return verdict;
}

static void inject(const struct sighting *packet)
{
    char text[256];

    weft_packet_describe(stage.context, packet->bytes, packet->length, packet->length, text,
                         sizeof(text));
    stage.sim->inject(stage.world, packet->from, packet->to, packet->bytes, packet->length);
}

static void repeat(struct input *input, uint8_t age)
{
    struct sighting packet = stage.seen[(stage.packets - 1 - age) % COUNT(stage.seen)];
    uint8_t style = take_byte(input);

    for (int i = 0; i < style % 4; i++)
        apply(take_edit(input), packet.bytes, sizeof(packet.bytes));
    if (style & 4)
        packet.length = take_number(input, 2) % (MAX_FORGERY + 1);
    if (style & 8) {
        weft_sim_node_t from = packet.from;

        packet.from = packet.to;
        packet.to = from;
    }
    inject(&packet);
}

static void mischief(struct scene *scene, struct input *input)
{
    uint8_t step = take_byte(input), detail = step >> 4;
    unsigned turn = (stage.traffic + detail) % COUNT(stage.edits);
    struct sighting forgery = {stage.nodes[1], stage.nodes[0]};

    switch (step % 8) {
    case 0:
    case 1:
        stage.edits[turn] = take_edit(input);
        break;
    case 2:
        stage.verdicts[turn] = take_byte(input) % (WEFT_SIM_DENY + 1);
        break;
    case 3:
    case 4:
        repeat(input, detail);
        break;
    case 5:
        stage.sim->release(stage.world);
        stage.sim->advance(stage.world, (uint64_t)1 << (10 + 2 * detail));
        break;
    default:
        forgery.length = forge_packet(&scene->actors[0], input, forgery.bytes);
        inject(&forgery);
    }
}

static struct weft_context *context_of(unsigned flavour)
{
    static struct weft_context *contexts[COUNT(flavours)];
    static unsigned inputs;

    if (++inputs % INPUTS_PER_WORLD == 0) {
        for (size_t i = 0; i < COUNT(contexts); i++) {
            insist(!weft_context_close(contexts[i]));
            contexts[i] = NULL;
        }
    }
    if (!contexts[flavour])
        contexts[flavour] = context_with(flavours[flavour]);
    return contexts[flavour];
}

void fuzz_packets(struct input input)
{
    uint8_t style = take_byte(&input), flavour = style % COUNT(flavours);
    struct scene scene = {.mischief = mischief};
    bool foreign = flavour < RAW_FLAVOURS && (style & 4);

    stage = (struct stage){context_of(flavour)};
    stage.sim =
        weft_hardware_service(stage.context, WEFT_SIM_SERVICE, WEFT_SIM_VERSION, &stage.world);
    actor_open(&scene.actors[0], stage.context);
    if (foreign) {
        scene.actors[1] =
            (struct actor){.memory = scene.actors[0].memory, .key = scene.actors[0].key};
        insist(stage.sim->add_puppet(stage.world, &scene.actors[1].address));
    } else {
        actor_open(&scene.actors[1], stage.context);
    }
    for (int i = 0; i < 2; i++)
        stage.nodes[i] = stage.sim->node(stage.world, &scene.actors[i].address);
    stage.sim->watch(stage.world, watch, NULL);
    scene_introduce(&scene);
    scene_play(&scene, input);
    stage.sim->watch(stage.world, NULL, NULL);
    stage.sim->release(stage.world);
    scene_close(&scene);
}
