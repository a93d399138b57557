/* Every packet decoder, within live endpoints on the simulator. The peer is Weft, whose packets are
 * changed, repeated, held and lost on the way, or a puppet that says only what the input does. */
#include "scene.h"

#include <sys/param.h>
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
#define NUMBERED "hw_sim.loses_packets=yes", "peer.reconnect_timeout=2s"
#define CHECKED "hw_sim.mtu=1100", "weft.filters=filter_check,filter_shape"
#define SHAPED "weft.filters=filter_shape", "filter_shape.delay=5us", "filter_shape.rate=100M"
#define RAILS NUMBERED, "hw_sim.rails=3", "peer.stripe_min_size=3K", "hw_sim.max_transfer=4K"
#define LIKE_VERBS                                                                                 \
    "hw_sim.device_keys=yes", "hw_sim.pins_memory=yes", "memory.registration_cache=no"
#define LARGEST_MTU 1100

static const char *const *const flavours[] = {
    (const char *[]){COMMON, LIKE_EFA, NULL},
    (const char *[]){COMMON, LIKE_EFA, EMULATED, "memory.max_registrations=1", NULL},
    (const char *[]){COMMON, EMULATED, "hw_sim.instant=yes", "hw_sim.reports_death=yes", NULL},
    (const char *[]){COMMON, "hw_sim.read=no", "hw_sim.write=no", "hw_sim.queue_depth=2", NULL},
    (const char *[]){COMMON, NUMBERED, "hw_sim.reports_death=yes", NULL},
    (const char *[]){COMMON, NUMBERED, LIKE_EFA, NULL},
    (const char *[]){COMMON, NUMBERED, EMULATED, "hw_sim.instant=yes", NULL},
    (const char *[]){COMMON, NUMBERED, "hw_sim.read=no", "hw_sim.queue_depth=2", NULL},
    /* Only filter_shape lets a forgery through to the layers above. */
    (const char *[]){COMMON, CHECKED, "hw_sim.reports_death=yes", NULL},
    (const char *[]){COMMON, CHECKED, LIKE_EFA, NULL},
    (const char *[]){COMMON, SHAPED, "hw_sim.instant=yes", "hw_sim.reports_death=yes", NULL},
    (const char *[]){COMMON, SHAPED, LIKE_EFA, NULL},
    (const char *[]){COMMON, NUMBERED, CHECKED, "hw_sim.reports_death=yes", NULL},
    (const char *[]){COMMON, NUMBERED, CHECKED, LIKE_EFA, NULL},
    (const char *[]){COMMON, NUMBERED, SHAPED, "hw_sim.reports_death=yes", NULL},
    (const char *[]){COMMON, NUMBERED, SHAPED, LIKE_EFA, NULL},
    (const char *[]){COMMON, RAILS, "hw_sim.reports_death=yes", NULL},
    (const char *[]){COMMON, RAILS, LIKE_EFA, NULL},
    (const char *[]){COMMON, RAILS, LIKE_VERBS, "hw_sim.reports_death=yes", NULL},
    (const char *[]){COMMON, RAILS, "hw_sim.read=no", "hw_sim.queue_depth=2", NULL},
};
#define RAW_FLAVOURS 2
#define BARE_FLAVOURS 4
#define FIRST_FILTERED_FLAVOUR 8
#define FIRST_RAIL_FLAVOUR 16
#define FIRST_NUMBERED_STYLE 0xc0

/* From docs/wire.md. The types from CREDIT on are FRAME, SYNC, GOODBYE and WRITTEN, and
 * then those of rails. */
#define CREDIT 247
#define FRAME 248
#define SYNC 249
#define SESSION_TYPES 5
#define RAIL 252
#define KEYS 253
#define PING 255
#define PIECE_UNIT 512

struct frame {
    uint8_t type, version;
    uint16_t is_piece;
    uint32_t number, received, epoch;
    uint32_t offset, total; /* only in a piece */
};
#define FRAME_SIZE offsetof(struct frame, offset)

struct edit {
    uint8_t offset;
    uint8_t width;
    bool adds;
    uint64_t value;
};

struct sighting {
    weft_sim_node_t from, to;
    size_t length;
    uint8_t bytes[LARGEST_MTU];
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
    bool numbered, has_rails;
    uint32_t hardware_tag;       /* as RAIL packets have it */
    struct frame next_frames[2]; /* what each node would send next */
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

/* The endpoint's first node, or with `rail` above 0 that of a rail if it has one. */
static weft_sim_node_t node_of(bool side, unsigned rail)
{
    weft_sim_node_t node = rail ? stage.sim->rail(stage.world, stage.nodes[side], rail - 1) : 0;

    return node ? node : stage.nodes[side];
}

static bool side_of(weft_sim_node_t node)
{
    bool is_second = false;

    for (unsigned rail = 0; rail < 4; rail++)
        is_second |= node == node_of(true, rail);
    return is_second;
}

static void follow_numbering(const struct sighting *seen)
{
    struct frame frame, *next = &stage.next_frames[side_of(seen->from)];

    memcpy(&frame, seen->bytes, sizeof(frame));
    if (frame.type != FRAME || seen->length <= FRAME_SIZE)
        return;
    *next = (struct frame){FRAME, 4, false, frame.number + 1, frame.received, frame.epoch};
    if (seen->bytes[FRAME_SIZE] == RAIL)
        memcpy(&stage.hardware_tag, seen->bytes + FRAME_SIZE + 4, 4);
}

static enum weft_sim_verdict watch(void *arg, const struct weft_sim_traffic *traffic)
{
    unsigned turn = stage.traffic++ % COUNT(stage.edits);
    enum weft_sim_verdict verdict = stage.verdicts[turn];

    if (traffic->packet) {
        struct sighting *seen = &stage.seen[stage.packets++ % COUNT(stage.seen)];

        insist(traffic->length <= LARGEST_MTU);
        *seen = (struct sighting){traffic->from, traffic->to, traffic->length};
        memcpy(seen->bytes, traffic->packet, traffic->length);
        follow_numbering(seen);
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

/* A packet of the session itself, with small numbers in its fields, as real ones have. */
static size_t forge_session_packet(struct input *input, uint32_t epoch, uint8_t *packet)
{
    uint8_t type = CREDIT + take_byte(input) % SESSION_TYPES;
    uint32_t words[8] = {type | 4 << 8 | take_byte(input) << 16};

    for (size_t i = 1; i < COUNT(words); i++)
        words[i] = i % 2 && i > 1 ? 0 : (int8_t)take_byte(input) / 8;
    words[4] += type == SYNC ? epoch : 0;
    memcpy(packet, words, sizeof(words));
    return sizeof(words);
}

static size_t forge_rail_packet(const struct actor *victim, struct input *input, uint8_t *packet)
{
    static const uint8_t types[] = {RAIL, RAIL, KEYS, PING}, sizes[] = {24, 24, 32, 40};
    uint8_t style = take_byte(input), type = types[style % 4];
    uint32_t words[10] = {type | 4 << 8 | (style >> 2 & 7) << 16};

    for (size_t i = 1; i < COUNT(words); i++)
        words[i] = i % 2 && i > 5 ? 0 : take_byte(input) % 40;
    if (type == PING)
        words[1] |= words[2] % 4 << 8;
    else
        words[1] = stage.hardware_tag;
    if (type == RAIL)
        words[2] |= words[6] % 4 << 8;
    if (type == KEYS)
        memcpy(&words[4], &victim->key, sizeof(victim->key));
    memcpy(packet, words, sizeof(words));
    return sizes[style % 4] + 4 * (style >> 5);
}

static void inject_frame(struct sighting *forgery, struct frame frame, const uint8_t *bytes,
                         size_t length)
{
    size_t header = frame.is_piece ? sizeof(frame) : FRAME_SIZE;

    length = MIN(length, MAX_FORGERY - header);
    memcpy(forgery->bytes, &frame, header);
    memcpy(forgery->bytes + header, bytes, length);
    forgery->length = header + length;
    inject(forgery);
}

/* Chance would seldom hit on the epoch and number that let a frame in. */
static void forge_in_session(struct scene *scene, struct input *input, bool from)
{
    uint8_t style = take_byte(input), packet[MAX_FORGERY] = {0};
    uint8_t way = stage.has_rails ? take_byte(input) : 0;
    struct sighting forgery = {node_of(from, way % 4), node_of(!from, way % 4)};
    struct frame frame = stage.next_frames[from];
    size_t length = way & 12    ? forge_rail_packet(&scene->actors[way >> 7], input, packet)
                    : style & 1 ? forge_packet(&scene->actors[!from], input, packet)
                                : forge_session_packet(input, frame.epoch, packet);

    if (style & 2)
        apply(take_edit(input), packet, sizeof(packet));
    if (style & 4) {
        memcpy(forgery.bytes, packet, forgery.length = length);
        inject(&forgery);
        return;
    }
    frame.is_piece = (style & 8) != 0;
    frame.total = sizeof(packet);
    if (style & 16)
        apply(take_edit(input), (uint8_t *)&frame, sizeof(frame));
    else
        stage.next_frames[from].number++;
    if (!frame.is_piece) {
        inject_frame(&forgery, frame, packet, length);
        return;
    }
    for (int i = 0; i < 2 + (style >> 7); i++) {
        struct frame piece = frame;
        size_t offset = (style >> (5 + i) & 1) * PIECE_UNIT;

        piece.offset += offset;
        inject_frame(&forgery, piece, packet + offset, PIECE_UNIT);
    }
}

static void silence(bool side, uint8_t style)
{
    stage.sim->silence(stage.world, node_of(side, style >> 6), style & 1);
}

static void upset_session(struct scene *scene, struct input *input, uint8_t how)
{
    const struct actor *actor = &scene->actors[how & 1];

    if (how / 2 == 0)
        weft_peer_break_link(actor->ep, actor->peer);
    else if (how / 2 == 1)
        stage.sim->shed(stage.world, stage.nodes[how & 1]);
    else if (how / 2 == 2)
        silence(how & 1, take_byte(input));
    else
        forge_in_session(scene, input, how & 1);
}

static void mischief(struct scene *scene, struct input *input)
{
    uint8_t step = take_byte(input), detail = step >> 4;
    unsigned turn = (stage.traffic + detail) % COUNT(stage.edits);
    struct sighting forgery = {stage.nodes[1], stage.nodes[0]};

    if (stage.numbered && (step & 8)) {
        upset_session(scene, input, detail);
        return;
    }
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

static void start_session(struct scene *scene)
{
    for (int i = 0; i < 2; i++) {
        insist(!weft_send(scene->actors[i].ep, scene->actors[i].peer, "", 0, 2, 0,
                          WEFT_TAGGED | WEFT_INJECT, NULL));
        scene_progress(scene, 12);
    }
}

/* A read of all the other's region, which sets the rails up. */
static void start_rails(struct scene *scene)
{
    static const uint8_t script[] = {WEFT_READ, 9, 0, 0, 0xf8, 0xf8};

    scene_play(scene, (struct input){script, sizeof(script)});
}

static void play(struct input input, unsigned first_flavour)
{
    uint8_t style = take_byte(&input);
    bool has_rails = first_flavour == FIRST_RAIL_FLAVOUR;
    bool numbered = has_rails || style >= FIRST_NUMBERED_STYLE;
    unsigned flavour =
        first_flavour + style % BARE_FLAVOURS + (numbered && !has_rails ? BARE_FLAVOURS : 0);
    struct scene scene = {.mischief = mischief};
    bool foreign = flavour < RAW_FLAVOURS && (style & 4);

    stage = (struct stage){context_of(flavour), .numbered = numbered, .has_rails = has_rails};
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
    if (numbered && (style & 8))
        start_session(&scene);
    if (has_rails && (style & 0x30))
        start_rails(&scene);
    scene_play(&scene, input);
    stage.sim->watch(stage.world, NULL, NULL);
    stage.sim->release(stage.world);
    scene_close(&scene);
}

void fuzz_packets(struct input input)
{
    play(input, 0);
}

void fuzz_filters(struct input input)
{
    play(input, FIRST_FILTERED_FLAVOUR);
}

void fuzz_rails(struct input input)
{
    play(input, FIRST_RAIL_FLAVOUR);
}
