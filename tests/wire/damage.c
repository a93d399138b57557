/* Cut-off and corrupted forms of the captured packets are refused, or do no harm. */
#include "captures.h"

#include <stdlib.h>
#include <string.h>
#include <weft/inspect.h>
#include <weft/sim.h>

SUITE(damage);

#define each_capture(capture)                                                                      \
    for (const struct capture *all_ = captures_read(), *(capture) = all_;                          \
         (capture) < all_ + CAPTURE_COUNT; (capture)++)

static struct weft_context *context;

/* Decodes from a block of just that size, so that ASan sees any read beyond it. Returns the length
 * of the payload, or -1 if the packet is refused. */
static long decode(const uint8_t *bytes, size_t captured, size_t length)
{
    char text[1024];
    uint8_t *block = malloc(captured + 1);
    int status = weft_packet_describe(context, memcpy(block + 1, bytes, captured), captured, length,
                                      text, sizeof(text));
    free(block);
    if (status == WEFT_ERR_PROTOCOL)
        return -1;
    require_ok(status);
    require_text(text, " payload=");

    long payload = strtol(strstr(text, " payload=") + strlen(" payload="), NULL, 10);
    require(payload >= 0 && (size_t)payload < length, "%s", text);
    return payload;
}

TEST(damage, a_packet_that_ends_inside_its_headers_is_refused)
{
    context = node_open(NULL)->context;
    each_capture (capture) {
        const size_t headers =
            capture->length - decode(capture->bytes, capture->captured, capture->length);
        for (size_t cut = 0; cut < capture->captured; cut++) {
            test_case("%s %s, type %u, cut to %zu", capture->version, capture->scenario,
                      capture->bytes[0], cut);
            const long payload = decode(capture->bytes, cut, cut);
            require(payload == -1 || (cut >= headers && (size_t)payload == cut - headers));
            require(decode(capture->bytes, cut, capture->length) >= 0 || cut < headers);
        }
    }
}

TEST(damage, a_payload_shorter_than_its_stated_length_is_refused)
{
    context = node_open(NULL)->context;
    each_capture (capture) {
        const uint8_t type = capture->bytes[0], ctsdata = 4, readrsp = 5, atomrsp = 8;
        if (type == ctsdata || type == readrsp || type == atomrsp)
            require_eq(decode(capture->bytes, capture->captured, capture->length - 1), -1);
    }
}

TEST(damage, no_flipped_bit_leads_the_decoder_astray)
{
    context = node_open(NULL)->context;
    each_capture (capture)
        for (size_t bit = 0; bit < 8 * capture->captured && bit < 8 * 100; bit++) {
            struct capture spoilt = *capture;
            spoilt.bytes[bit / 8] ^= 1 << bit % 8;
            const long payload = decode(spoilt.bytes, spoilt.captured, spoilt.length);
            require(bit != 8 + 2 || payload == -1, "version 0 was accepted");
        }
}

TEST(damage, a_short_text_buffer_is_not_overrun)
{
    const struct capture *capture = captures_read();
    context = node_open(NULL)->context;
    for (size_t size = 1; size < 200; size++) {
        char *text = memset(test_alloc(size + 1), '#', size + 1);
        weft_packet_describe(context, capture->bytes, capture->captured, capture->length, text,
                             size);
        require(strnlen(text, size) < size && text[size] == '#');
    }
}

/* ---- Into a live endpoint ---- */

enum {
    ROOM = 64,
    GUARD = 64
};

struct stage {
    struct pair pair; /* b takes the damage */
    const struct weft_sim_service *sim;
    struct weft_module *provider;
    uint8_t *buffers[2];
};

static void replace(uint8_t *bytes, size_t length, uint32_t from, uint32_t to)
{
    uint8_t *at = memmem(bytes, length, &from, sizeof(from));
    if (at)
        memcpy(at, &to, sizeof(to));
}

/* Plays the packet as the first word of a new peer, with a receive of either sort posted. */
static void play(struct stage *stage, const struct capture *capture, size_t length, size_t spoilt)
{
    static uint8_t packet[16 * KIB];
    struct node *node = stage->pair.b;
    struct weft_address address;
    weft_sim_node_t puppet = stage->sim->add_puppet(stage->provider, &address);
    weft_peer_t peer;
    require_ok(weft_peer_insert(node->ep, &address, NULL, &peer));
    for (uint32_t tagged = 0; tagged < 2; tagged++)
        require_ok(weft_recv(node->ep, peer, stage->buffers[tagged], ROOM, 0,
                             tagged ? UINT64_MAX : 0, tagged, &stage->buffers[tagged]));

    uint32_t connid;
    memcpy(&connid, address.bytes + 20, sizeof(connid));
    memcpy(packet, capture->bytes, capture->captured);
    replace(packet, capture->captured, (capture->from_a ? capture->a : capture->b).connid, connid);
    if (packet[0] >= 64)
        replace(packet + 4, 4, capture->msg_id, 0);
    packet[spoilt] ^= 0xff;
    require_ok(stage->sim->inject(stage->provider, puppet,
                                  stage->sim->node(stage->provider, &node->address), packet,
                                  length));
    for (int round = 0; round < 6; round++)
        pump();

    require_ok(weft_peer_remove(node->ep, peer));
    for (size_t tagged = 0; tagged < 2; tagged++) {
        require(await(node, &stage->buffers[tagged]).length <= ROOM);
        require(all_zero(stage->buffers[tagged] + ROOM, GUARD));
    }
    while (untaken(node))
        require(await_next(node).status != WEFT_OK, "something succeeded that nobody posted");
}

TEST(damage, an_endpoint_outlives_every_form)
{
    const char *const *settings = SETTINGS("weft.hardware=hw_sim", "hw_sim.raw_address=yes",
                                           "hw_sim.mtu=8928", "log.level=error");
    each_capture (capture) {
        if (strcmp(capture->version, "2.6") != 0)
            continue; /* the older version's layouts are the same */
        struct stage stage = {pair_open(settings, settings),
                              .buffers = {test_alloc(ROOM + GUARD), test_alloc(ROOM + GUARD)}};
        stage.sim = weft_hardware_service(stage.pair.b->context, WEFT_SIM_SERVICE, WEFT_SIM_VERSION,
                                          &stage.provider);
        play(&stage, capture, capture->length, capture->length);
        if (capture->bytes[0] == 64 && capture->bytes[3] == 0x80)
            require_eq(weft_ep_stats(stage.pair.b->ep)->messages_received, 1);
        for (size_t at = 0; at < capture->captured && at < 96; at++) {
            test_case("%s, type %u, byte %zu", capture->scenario, capture->bytes[0], at);
            play(&stage, capture, at, at);
            play(&stage, capture, capture->length, at);
        }

        char got[6];
        require_ok(weft_recv(stage.pair.b->ep, stage.pair.to_a, got, 6, 0, 0, 0, got));
        require_ok(weft_send(stage.pair.a->ep, stage.pair.to_b, "alive", 6, 0, 0, 0, NULL));
        await_ok(stage.pair.b, got);
        require_text(got, "alive");
        pair_close(&stage.pair);
    }
}
