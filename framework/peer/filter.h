/* Filters on a port. Its hardware is wrapped, so that all above it sends through them unaware. */
#ifndef FRAMEWORK_FILTER_H
#define FRAMEWORK_FILTER_H

#include "config/filters.h"
#include "peer.h"

struct filtering {
    struct weft_hardware hardware; /* stands in for the device's */
    frame_deliver_fn *deliver;
    uint32_t envelope_size; /* 0 if all filters are local */
    uint32_t signature;     /* of those that peers must share */
    bool holds;
    struct list holding; /* links that hold something */
    /* Of each filter in filtered_link.states, and last the size of all. */
    size_t state_offsets[WEFT_MAX_FILTERS + 1];
};

struct filtered_link {
    struct link *link;
    uint8_t *room; /* the hardware's, for the reserved packet */
    uint32_t refusals, refused_at;

    struct list node;
    struct list packets, transfers; /* that are held, oldest first */
    size_t held_bytes;
    bool stalled;  /* the core had no room for a packet that was due */
    bool failed;   /* the hardware has said so, and takes nothing more */
    char *failure; /* its text, until the core has been told */
    int status, vendor_code;

    max_align_t states[];
};

static inline const struct weft_hardware *bare_hardware(const struct link *link)
{
    return link_port(link)->device->hardware;
}

/* ---- filter.c: the way through the filters ---- */

/* Wraps the port's hardware, if the context has filters. Packets that pass go to `deliver`. */
int filtering_open(struct port *port, frame_deliver_fn *deliver);
void filtering_close(struct port *port);

/* As weft_link_receive(), on a port with filters. */
int filter_receive(struct link *link, const uint8_t *bytes, size_t size);

/* ---- filter_envelope.c: making sure that both sides have the same filters ---- */

uint32_t envelope_signature(const struct weft_config *config);

static inline bool port_needs_agreement(const struct port *port)
{
    return port->filtering && port->filtering->envelope_size;
}

/* No handshake gets through unless the filters are the same. */
static inline bool filters_are_agreed(const struct peer *peer)
{
    return peer->session.handshake_received || peer->has_sessions;
}

static inline bool is_envelope(const uint8_t *bytes, size_t size)
{
    return size >= ENVELOPE_SIZE && bytes[0] == TYPE_ENVELOPE && bytes[1] == WIRE_VERSION;
}

/* The empty write that asks for a handshake. It has no data, and a stranger gets it with no
 * envelope, so that any release answers and shows what it has. */
bool is_bare_probe(const struct link *link, const uint8_t *bytes, size_t size);

void envelope_write(const struct link *link, uint8_t *to);
bool envelope_fits(const struct link *link, const uint8_t *bytes, size_t size);

/* As weft_port_sender(), for a packet in an envelope. */
bool envelope_sender(const uint8_t *bytes, size_t size, uint32_t *connid, const void **raw_address);

/* The packet shows that the peer has other filters. Tells it so, and loses it. */
void envelope_disagree(struct link *link, const uint8_t *bytes, size_t size);

/* A refused packet is lost for good, for the reason in the error text. Tells the peer so, loses it,
 * and returns the error. */
int envelope_refuse(struct link *link);

/* The packet by which those two tell the peer. It passes no filter. */
bool is_notice(const uint8_t *bytes, size_t size);
void notice_receive(struct link *link, const uint8_t *bytes, size_t size);

/* One has bounced. A lost peer has no outbox, so it goes again at once, while the link lasts. */
void notice_repeat(struct peer *peer, const void *notice, size_t size);

/* ---- filter_hold.c: what filters hold back ---- */

/* Whether a packet that arrives now has to stay with the hardware. */
bool hold_is_full(const struct filtered_link *filtered);

/* Both go on at once if they are due and nothing is ahead of them. They return as
 * weft_link_receive() and transfer() do. */
int hold_packet(struct filtered_link *filtered, const struct weft_passage *packet);
int hold_transfer(struct filtered_link *filtered, const struct weft_transfer *transfer,
                  struct weft_op *ticket, uint64_t due_ns);

/* Has the link's failure, with the error text, wait until what came before it is delivered.
 * Returns false if it need not wait. */
bool hold_failure(struct filtered_link *filtered, int status, int vendor_code);

/* Drops the packets, and returns the tickets. */
void hold_clear(struct filtered_link *filtered);

/* These take the place of the hardware's own. */
int hold_poll(struct weft_port *port);
void hold_service(struct weft_port *port);
int hold_arm(struct weft_port *port);

#endif
