/* A peer: another endpoint, as this one knows it. */
#ifndef FRAMEWORK_PEER_H
#define FRAMEWORK_PEER_H

#include "station.h"

struct link {
    struct weft_link public;
    struct peer *peer;
    struct link *next;
    bool inbound;     /* the peer sends on it */
    bool passed_over; /* it did not reach the peer */
};

enum peer_state {
    PEER_IDLE,
    PEER_SEEKING,    /* about to try the next hardware */
    PEER_CONNECTING, /* waits to hear whether `trial` reaches it */
    PEER_READY,
    PEER_DYING, /* lost, but what it sent before may still be arriving */
    PEER_FAILED,
};

/* All that starts afresh when a peer returns. */
struct session {
    uint32_t next_msg_id, expected_msg_id;
    const struct table *table; /* until `greeted`, it assumes a peer like ourselves */
    struct handshake handshake;
    const struct port *handshake_port;
    uint8_t *roster;
    uint32_t roster_size, roster_epoch;
    bool heard_ever, sent_ever;
    bool addressed; /* the application has started an operation towards it */
    bool handshake_sent, handshake_received;
    bool greeted; /* the handshake has come, and from Weft the roster too */
    bool told_of_wait;
    bool owes_msg_id;   /* one was abandoned, which only Weft can be told */
    bool maybe_reached; /* it counts as unreachable only if it never sent anything */
    bool ran_short;     /* hardware was passed over for want of something in this process */
    uint32_t deferred_count;
    uint32_t last_words; /* times that it was heard after it was lost */
    uint64_t backoff_ns, bounced_ns;
    uint64_t held_since_ns, quiet_since_ns;
    unsigned next_port;
    int status, vendor_code;
    char *cause; /* why it failed; before that, the hardware that was passed over */
};

/* The ticket for packets that only test the way. Like an operation, it starts with its kind. */
struct probe {
    _Alignas(struct weft_op) uint32_t kind;
    uint32_t out;
};

struct peer {
    weft_peer_t handle;
    void *context;
    struct station *station;
    struct link *link; /* to send on; NULL unless PEER_READY */
    const struct weft_hardware *hardware;
    /* Only a message shorter than this can be plain. Whatever gets in the way makes it 0, and asks
     * for attention. */
    uint64_t plain_limit;
    bool takes_plain; /* its messages need nothing but a matching receive */
    bool heard;       /* since the last look */
    bool inserted;
    bool may_release; /* operations that wait for more than room are worth another look */
    enum peer_state state;
    uint64_t sender_key;  /* stands for the peer in hash keys; even and not 0 */
    size_t ops, messages; /* that point at it */
    struct session session;

    size_t owed;          /* packets in the backlog, and its requests that are being served */
    struct list backlog;  /* packets that wait for room */
    struct list deferred; /* private packets, until the handshake shows that it is Weft */
    struct list busy, active;
    uint64_t due_ns, due_tick;
    struct probe probe;

    struct link *links, *trial;
    uint64_t *module_words;
    struct keyed_node by_address;
    struct who who;
    uint8_t *address;
    size_t address_length;
};

static inline struct port *link_port(const struct link *link)
{
    return (struct port *)link->public.port;
}

static inline bool port_can(const struct port *port, uint32_t capability)
{
    return port->device->public.capabilities & capability;
}

static inline size_t link_mtu(const struct peer *peer)
{
    return peer->link ? link_port(peer->link)->device->public.mtu : WEFT_MIN_MTU;
}

static inline bool peer_is_lost(const struct peer *peer)
{
    return peer->state >= PEER_DYING;
}

static inline bool peer_is_weft(const struct peer *peer)
{
    return peer->session.handshake.weft;
}

static inline bool peer_has(const struct peer *peer, enum extension extension)
{
    return peer->session.handshake.extensions & extension;
}

/* ---- peer.c: the table of peers ---- */

static inline struct peer *peer_find(const struct station *station, weft_peer_t handle)
{
    struct peer *peer =
        (uint32_t)handle < station->peers.used ? station->peers.slots[(uint32_t)handle] : NULL;

    return peer && peer->handle == handle ? peer : NULL;
}

/* The error for a handle that peer_find() does not know. */
int peer_unknown(weft_peer_t handle);

/* Finds the peer with this address, or adds it. */
int peer_meet(struct station *station, const uint8_t *address, size_t length, struct peer **peer);

/* Gives a failed peer a fresh start. */
void peer_revive(struct peer *peer);

/* Frees a peer that nothing needs any more. */
void peer_reap(struct peer *peer);

void peer_renew_handle(struct peer *peer);
void peers_fini(struct station *station);

/* Has the next progress attend to the peer. */
static inline void peer_schedule(struct peer *peer)
{
    peer->station->restless = true;
    if (list_empty(&peer->busy))
        list_append(&peer->station->busy, &peer->busy);
}

/* ---- link.c: choosing hardware, and what hardware reports ---- */

/* Starts to look for hardware that reaches an idle peer, or goes on looking. */
void peer_connect(struct peer *peer);
void link_proved(struct peer *peer);
void links_close(struct peer *peer, bool only_passed_over);

static inline struct weft_op *probe_ticket(struct peer *peer)
{
    return (struct weft_op *)&peer->probe;
}

static inline bool is_probe(const struct weft_op *ticket)
{
    return *(const uint32_t *)ticket == WEFT_EVENT;
}

void probe_returned(struct weft_op *ticket, int status);

/* ---- handshake.c ---- */

void handshake_on_link(struct peer *peer);
void handshake_on_first_packet(struct peer *peer);
void handshake_request(struct peer *peer);
void handshake_receive(struct peer *peer, const struct port *port, const struct decoded *decoded);
void roster_receive(struct peer *peer, const struct decoded *decoded);
void handshake_replan(struct peer *peer);

/* ---- outbox.c: packets that no operation sends ---- */

/* The flags that say who a packet of this type is from, on the peer's link. */
uint16_t outbox_identify(const struct peer *peer, const struct packet_type *type,
                         struct headers *headers);

/* Sends, or keeps until there is room. If memory runs out the peer fails. */
void outbox_send(struct peer *peer, const void *packet, size_t length);

/* Encodes and sends one of the core's own packets. A private one goes only to Weft. */
void outbox_control(struct peer *peer, struct headers *headers, const void *payload, size_t length);

/* The empty write, which asks for a handshake and shows whether the peer is there. Returns as
 * commit() does, or WEFT_ERR_AGAIN. */
int outbox_probe(struct link *link, struct weft_op *ticket);

/* Returns whether the backlog is now empty. */
bool outbox_flush(struct peer *peer);

void outbox_release_deferred(struct peer *peer);

/* Keeps a packet that bounced, with its ticket, and backs off. Returns false if it is not kept. */
bool outbox_bounce(struct peer *peer, const void *packet, size_t length, struct weft_op *ticket);

/* Returns how many of the kept packets had the ticket. */
unsigned outbox_forget_ticket(struct peer *peer, struct weft_op *ticket);
void outbox_clear(struct peer *peer);

void outbox_trace(struct peer *peer, const struct port *port, bool sent, const void *packet,
                  size_t captured, size_t length);
struct trace_point peer_trace_point(const struct peer *peer, const struct port *port);

/* ---- loss.c ---- */

/* Starts to fail the peer, for the reason in the error text. */
void peer_lose(struct peer *peer, int status, int vendor_code);

/* Counts one more in `owed`, and loses a peer that asks without ever taking the answers. */
void peer_owe(struct peer *peer);

/* The error of a lost peer, with its text. */
int peer_error(const struct peer *peer);

/* Gives what a lost peer sent before some more time to arrive. */
void peer_await_last_words(struct peer *peer);

/* Ends its links, and drops the packets that wait for them. */
void peer_disconnect(struct peer *peer);

#endif
