/* Every packet that filters have changed names them, by a signature in its envelope. So peers agree
 * by exchanging handshakes, and no packet is ever read through the wrong filters. */
#include "base/bytes.h"
#include "filter.h"
#include <ctype.h>

/* An envelope's offsets. */
enum {
    ENVELOPE_SEAL = 2,
    ENVELOPE_SIGNATURE = 4,
};

/* In place of a signature: the sender has given the session up, and a text follows. */
enum {
    NOTICE_DISAGREEMENT = 0, /* the list of its filters */
    NOTICE_REFUSAL = 2,      /* what was wrong with a packet */
};

#define NOTICE_TEXT_SIZE 512

static const uint8_t no_secret[WEFT_SECRET_SIZE];

uint32_t envelope_signature(const struct weft_config *config)
{
    char list[FILTER_LIST_SIZE];

    filters_list(config, list);
    /* No single damaged byte makes it a notice. */
    return (uint32_t)weft_secret_hash(no_secret, list, strlen(list)) | 0x80000001;
}

bool is_bare_probe(const struct link *link, const uint8_t *bytes, size_t size)
{
    struct decoded decoded;

    return size && bytes[0] == TYPE_EMPTY_WRITE &&
           !wire_decode(link->peer->station->plan->types, bytes, size, size, &decoded) &&
           wire_is_greeting(&decoded);
}

/* Hardware reads the sender's address before any filter has checked the packet. */
static uint16_t seal_of(const uint8_t *raw_address)
{
    return (uint16_t)weft_secret_hash(no_secret, raw_address, RAW_ADDRESS_SIZE);
}

static size_t encode(const struct port *port, const struct who *sender, uint32_t signature,
                     uint8_t *to)
{
    bool names_sender = port_can(port, WEFT_HW_RAW_ADDRESS);
    uint16_t seal = names_sender ? seal_of(sender->raw) : 0;

    store32(to, wire_base_header(TYPE_ENVELOPE, seal));
    store32(to + ENVELOPE_SIGNATURE, signature);
    if (!names_sender)
        return ENVELOPE_SIZE;
    memcpy(to + ENVELOPE_SIZE, sender->raw, ENVELOPE_SENDER_SIZE);
    return ENVELOPE_SIZE + ENVELOPE_SENDER_SIZE;
}

void envelope_write(const struct link *link, uint8_t *to)
{
    const struct port *port = link_port(link);

    encode(port, &port->station->who, port->filtering->signature, to);
}

bool envelope_fits(const struct link *link, const uint8_t *bytes, size_t size)
{
    const struct port *port = link_port(link);
    uint8_t expected[ENVELOPE_SIZE + ENVELOPE_SENDER_SIZE];
    size_t length = encode(port, &link->peer->who, port->filtering->signature, expected);

    return size >= length && memcmp(bytes, expected, length) == 0;
}

bool envelope_sender(const uint8_t *bytes, size_t size, uint32_t *connid, const void **raw_address)
{
    const uint8_t *sender = bytes + ENVELOPE_SIZE;

    if (size < ENVELOPE_SIZE + ENVELOPE_SENDER_SIZE ||
        load32(bytes) >> 8 * ENVELOPE_SEAL != seal_of(sender))
        return false;
    *raw_address = sender;
    *connid = load32(sender + RAW_CONNID_OFFSET);
    return true;
}

/* ---- Notices: without connections, nothing else tells a peer that it was given up ---- */

bool is_notice(const uint8_t *bytes, size_t size)
{
    return is_envelope(bytes, size) && (load32(bytes + ENVELOPE_SIGNATURE) == NOTICE_DISAGREEMENT ||
                                        load32(bytes + ENVELOPE_SIGNATURE) == NOTICE_REFUSAL);
}

static void notice_transmit(struct link *link, const void *notice, size_t size)
{
    link->public.hints = 0;

    void *room = link->broken || (link->filtered && link->filtered->failed)
                     ? NULL
                     : bare_hardware(link)->reserve(&link->public, size);

    if (room) {
        memcpy(room, notice, size);
        bare_hardware(link)->commit(&link->public, size, NULL);
    }
}

void notice_repeat(struct peer *peer, const void *notice, size_t size)
{
    for (struct link *link = peer->links; link; link = link->next) {
        if (port_index(link_port(link)) == peer->way.last)
            notice_transmit(link, notice, size);
    }
}

static void notice_send(struct peer *peer, uint32_t kind, const char *text)
{
    uint8_t notice[ENVELOPE_SIZE + ENVELOPE_SENDER_SIZE + NOTICE_TEXT_SIZE];

    peer_connect(peer);
    if (!peer->link)
        return;

    size_t size = encode(link_port(peer->link), &peer->station->who, kind, notice);
    size_t length = strnlen(text, NOTICE_TEXT_SIZE);

    memcpy(notice + size, text, length);
    notice_transmit(peer->link, notice, size + length);
}

/* Ends the link's session, for the reason in the error text. */
static void give_up(struct link *link, int status)
{
    struct peer *peer = link->peer;

    link->ended = true; /* what follows a gap must not take effect */
    /* The loss of a stranger is otherwise no news. */
    if (!peer->inserted && !peer_is_lost(peer))
        log_write(peer->station->context->log, WEFT_LOG_NOTICE, "%s is given up: %s",
                  peer->who.name, weft_last_error());
    peer_lose(peer, status, 0);
}

static int name_difference(const struct link *link, const char *theirs)
{
    char ours[FILTER_LIST_SIZE];

    filters_list(link_port(link)->device->module.config, ours);
    return weft_fail(WEFT_ERR_UNSUPPORTED,
                     "the filters differ: it has %s, and this side has %s; set weft.filters the "
                     "same on both sides",
                     theirs, ours);
}

void notice_receive(struct link *link, const uint8_t *bytes, size_t size)
{
    size_t at =
        ENVELOPE_SIZE + (port_can(link_port(link), WEFT_HW_RAW_ADDRESS) ? ENVELOPE_SENDER_SIZE : 0);
    char text[NOTICE_TEXT_SIZE + 1] = "";

    for (size_t length = 0; at < size && length < NOTICE_TEXT_SIZE; at++) {
        uint8_t byte = bytes[at];

        text[length++] = isprint(byte) ? (char)byte : '?';
    }
    give_up(link, load32(bytes + ENVELOPE_SIGNATURE) == NOTICE_DISAGREEMENT
                      ? name_difference(link, text)
                      : weft_fail(WEFT_ERR_PROTOCOL, "it says that %s", text));
}

void envelope_disagree(struct link *link, const uint8_t *bytes, size_t size)
{
    char ours[FILTER_LIST_SIZE];

    filters_list(link_port(link)->device->module.config, ours);
    notice_send(link->peer, NOTICE_DISAGREEMENT, ours);
    give_up(link, name_difference(link, is_envelope(bytes, size) ? "others" : "none"));
}

int envelope_refuse(struct link *link)
{
    char cause[NOTICE_TEXT_SIZE];

    snprintf(cause, sizeof(cause), "%s", weft_last_error());
    notice_send(link->peer, NOTICE_REFUSAL, cause);
    give_up(link, weft_fail(WEFT_ERR_PROTOCOL, "%s", cause));
    return WEFT_ERR_PROTOCOL;
}
