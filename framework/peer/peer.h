/* A peer: another endpoint, as this one knows it. */
#ifndef FRAMEWORK_PEER_H
#define FRAMEWORK_PEER_H

#include "numbering.h"
#include "station.h"

struct link {
    struct weft_link public;
    struct peer *peer;
    struct link *next;
    struct filtered_link *filtered;
    bool inbound;     /* the peer sends on it */
    bool passed_over; /* it did not reach the peer */
    bool proving;     /* a probe is out to test it */
    bool broken;      /* to be closed on the next progress */
    bool heard;       /* since the last look at the rails */
    bool ended;       /* so has its session: what still comes on it is dropped */
};

enum peer_state {
    PEER_IDLE,       /* it has no link, and needs none */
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
    uint8_t *roster;
    uint32_t roster_epoch;
    uint16_t roster_size, deferred_count;
    uint8_t handshake_port; /* the index of the one that it came on */
    bool heard_ever, sent_ever;
    bool addressed; /* the application has started an operation towards it */
    bool handshake_sent, handshake_received;
    bool greeted; /* the handshake has come, and from Weft the roster too */
    bool told_of_wait;
    bool owes_msg_id;   /* one was abandoned, which only Weft can be told */
    bool maybe_reached; /* it counts as unreachable only if it never sent anything */
    bool holds;         /* nothing may leave before the greeting */
    bool said_goodbye;
    bool parting; /* we have said goodbye, and await the answer */
    bool intact;  /* it failed with nothing lost, so the peer may carry on with it */
    bool told_of_drop;
    bool used_lossless; /* so its packets have not been counted */
    /* Packets with no frame, but for the greeting, on lossy links. They cannot be sent again. */
    uint32_t bare_sent, bare_received;
    uint32_t backoff_ns;
    uint32_t bounced_ms;
    uint64_t held_since_ns, quiet_since_ns;
};

/* The search for a link, and why it ended. */
struct way {
    uint8_t untried;     /* ports, as bits */
    uint8_t proved;      /* those that have reached the peer */
    uint8_t port;        /* the one to try first */
    uint8_t last;        /* the one in use, or last used */
    uint8_t home;        /* the one to go back to */
    bool in_round;       /* `untried` is being worked through */
    bool hopeful;        /* some hardware has said that the way may come back */
    bool ran_short;      /* hardware was passed over for want of something in this process */
    bool parked;         /* the link was closed on purpose */
    bool connectionless; /* it has been reached without a connection */
    bool dead : 1;       /* hardware knows that the peer is gone */
    bool closing : 1;    /* it has said that its endpoint closes */
    uint8_t last_words;  /* times that it was heard after it was lost */
    uint32_t pause_ns;
    uint32_t failed_ms; /* when the link broke, or the last try failed */
    uint32_t spent_ms;  /* 1 more than is used of peer.reconnect_timeout; 0 while the way holds */
    int status, vendor_code;
    char *cause; /* why the peer failed; before that, the hardware that was passed over */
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
    bool met_before, heard_before; /* in an earlier session */
    bool has_sessions;             /* it has shown that it can agree on epochs */
    uint8_t state;                 /* enum peer_state */
    uint32_t sender_key;           /* stands for the peer in hash keys; even and not 0 */
    uint8_t address_length;
    uint16_t due_tick;
    uint32_t ops, messages; /* that point at it */
    struct session session;
    struct numbering *numbering; /* part of the session; no_numbering unless has_sessions */

    uint32_t expected_at_removal;
    uint32_t owed;        /* packets in the backlog, and its requests that are being served */
    struct list backlog;  /* packets that wait for room */
    struct list deferred; /* private packets, until the handshake shows that it is Weft */
    struct list busy, active;
    uint64_t due_ns;
    struct own_ticket probe; /* for packets that only test the way */
    struct way way;
    struct list watched; /* while the sweep has to look at it */

    struct list leaving; /* from its removal until its session has ended */
    uint64_t removed_ns;

    struct link *links, *trial;
    uint64_t *module_words;
    struct keyed_node by_address;
    struct who who;
    uint8_t *address; /* who.raw, if that is all of it */
};

static inline struct port *link_port(const struct link *link)
{
    return (struct port *)link->public.port;
}

static inline bool port_can(const struct port *port, uint32_t capability)
{
    return port->device->public.capabilities & capability;
}

/* The longest packet that the filters and hardware take on this link, frame included. */
static inline uint32_t hardware_mtu(const struct link *link)
{
    const struct port *port = link_port(link);

    return (link->public.mtu ? link->public.mtu : port->device->public.mtu) - port->filter_overhead;
}

static inline size_t link_mtu(const struct peer *peer)
{
    if (peer->numbering->on)
        return peer->numbering->mtu - FRAME_SIZE;
    return peer->link ? hardware_mtu(peer->link) : WEFT_MIN_MTU;
}

static inline bool peer_is_numbered(const struct peer *peer)
{
    return peer->numbering->on;
}

/* Numbered packets can be sent again, and so can a greeting that nothing has followed. */
static inline bool session_outlives_links(const struct peer *peer)
{
    const struct session *session = &peer->session;

    return peer->numbering->on ||
           (!peer->session.bare_sent && !peer->session.bare_received && !session->used_lossless &&
            (peer->has_sessions || !session->handshake_received));
}

static inline bool link_is_lossy(const struct link *link)
{
    return !port_can(link_port(link), WEFT_HW_LOSSLESS);
}

/* Whether a packet that is sent now has no frame and may be lost, so that it has to be counted. */
static inline bool sends_bare(const struct peer *peer)
{
    return !peer_is_numbered(peer) && link_is_lossy(peer->link);
}

/* Between our first SYNC and the answer nothing else leaves, so that its count stays true. */
static inline bool awaits_epoch(const struct peer *peer)
{
    return (peer->numbering->epoch || peer->numbering->owes_sync) && sends_bare(peer);
}

/* Whether packets that have left once are with no link now. */
static inline bool owes_replay(const struct peer *peer)
{
    const struct numbering *numbering = peer->numbering;

    return numbering->unsent || (numbering->awaits_sync && !list_empty(&numbering->kept) &&
                                 numbering->told_of_park != numbering->next);
}

/* Or may be: a peer that closed an idle link just as we did knows nothing of our last packets. */
static inline bool is_in_doubt(const struct peer *peer)
{
    return owes_replay(peer) || (peer->numbering->awaits_sync && !peer->session.parting &&
                                 !list_empty(&peer->numbering->kept));
}

static inline unsigned port_index(const struct port *port)
{
    return port->index;
}

static inline const char *port_name(const struct port *port)
{
    return port->device->module.public.name;
}

/* Of the link to send on. */
static inline struct device *peer_device(const struct peer *peer)
{
    return link_port(peer->link)->device;
}

static inline uint64_t peer_now_ns(const struct peer *peer)
{
    return context_now_ns(peer->station->context);
}

static inline uint64_t reconnect_timeout_ns(const struct peer *peer)
{
    return peer->station->context->settings.reconnect_timeout_ns;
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

/* Forgets how a peer with no link was reached, and that it was removed. */
void peer_make_idle(struct peer *peer);
/* Gives a failed peer a fresh start. */
void peer_revive(struct peer *peer);

/* Forgets the session, and starts another on whatever link there is. */
void peer_restart(struct peer *peer);

bool peer_is_self(const struct peer *peer);

/* Frees a peer that nothing needs any more. */
void peer_reap(struct peer *peer);

void peer_renew_handle(struct peer *peer);
bool peers_init(struct station *station);
void peers_fini(struct station *station);

/* Has the next progress attend to the peer. */
static inline void peer_schedule(struct peer *peer)
{
    peer->station->restless = true;
    if (list_empty(&peer->busy) || !list_empty(&peer->station->stalled))
        list_move(&peer->station->busy, &peer->busy);
}

static inline void peer_watch(struct peer *peer)
{
    if (list_empty(&peer->watched))
        list_append(&peer->station->watched, &peer->watched);
}

/* ---- link.c: links, and what hardware reports about them ---- */

const uint8_t *link_locator(const struct peer *peer, const struct port *port, uint32_t *length);

/* Finds or makes the link. NULL, with the error text set, on failure. */
struct link *link_get(struct peer *peer, struct port *port);

/* Has the link closed on the next progress, and sends no more on it. */
void link_retire(struct link *link);

/* Replaces the link if the session can outlive it, and otherwise loses the peer. The error text
 * says why. */
void link_break(struct link *link, int status, int vendor_code);

/* The same, also for a rail that is the session's link. */
void link_replace(struct link *link, int status, int vendor_code);

void links_close(struct peer *peer, bool only_unwanted);

/* ---- seek.c: finding hardware that reaches a peer ---- */

/* Starts to look for hardware that reaches an idle peer, or goes on looking. */
void peer_connect(struct peer *peer);

/* Makes `trial` the link to send on. */
void seek_succeed(struct peer *peer);

/* The trial link does not reach the peer, for the reason in the error text. */
void seek_pass_over(struct peer *peer, struct port *port, int status);

bool seek_has_choice(const struct peer *peer);

/* Starts peer.reconnect_timeout anew. */
void seek_start_clock(struct peer *peer);

/* How long the search for a link has taken. */
double seek_seconds(const struct peer *peer);

/* The link to send on has broken, and another is needed. */
void seek_again(struct peer *peer, int status);

/* Tries now and then whether the hardware that a peer fell back from works again. Returns whether
 * it has fallen back. */
bool seek_home(struct peer *peer, uint64_t now_ns);

/* Gives up the search, until a link is needed again. */
void seek_stop(struct peer *peer);

/* Makes a rail's link the session's. The side that does so first has the other follow. */
void seek_rail(struct link *link, bool is_first);

/* Tries, beside the link in use, whether this port reaches the peer. */
void seek_scout(struct peer *peer, struct port *port);

static inline struct weft_op *probe_ticket(struct peer *peer)
{
    return (struct weft_op *)&peer->probe;
}

void probe_returned(struct weft_op *ticket, int status);

/* ---- epoch.c: agreeing on the session, and taking it up on a new link ---- */

/* Whether packets on this link are to be numbered, if the peer can do that. */
bool epoch_is_wanted(const struct link *link);

/* The peer has shown that it has sessions. Returns false if this side has none for it. */
bool epoch_prepare(struct peer *peer);

/* Has a SYNC sent, with these flags and any that are owed already. */
void epoch_sync(struct peer *peer, uint16_t flags);

/* Whether a SYNC shows that the peer has left this session. */
bool epoch_is_over(const struct peer *peer, const struct decoded *sync);
void epoch_receive(struct link *link, const struct decoded *sync);

/* Takes a frame whose epoch is not that of a numbered session. Returns whether it is now. */
bool epoch_admit(struct peer *peer, uint32_t epoch);

/* Sends the SYNC that is owed. Returns false if it must wait for room. */
bool epoch_flush(struct peer *peer);

/* Returns false if a packet that came with no frame is not for this session. */
bool epoch_admit_bare(struct link *link, const struct decoded *decoded);

/* ---- parting.c: closing links and sessions on purpose ---- */

/* The application has removed the peer. */
void parting_begin(struct peer *peer);

/* Says goodbye to a removed peer, once that is possible. */
void parting_attend(struct peer *peer);

/* Returns whether the session is over, with nothing lost. */
bool parting_receive(struct peer *peer, const struct decoded *goodbye);

/* The endpoint closes. Its peer should not take that for a broken link, or for a failure. */
void parting_for_good(struct peer *peer);

/* Returns whether the peer has to be looked at again. */
bool parting_sweep(struct peer *peer, uint64_t now_ns);

/* ---- handshake.c ---- */

/* The session is numbered from here on, or has moved to other hardware. */
void handshake_renew(struct peer *peer);

/* The peer may not have got our handshake, or the probe that asks for its own. */
void handshake_repeat(struct peer *peer);

void handshake_on_link(struct peer *peer);
void handshake_on_first_packet(struct peer *peer);
void handshake_request(struct peer *peer);
void handshake_receive(struct link *link, const struct decoded *decoded);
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

/* Sends one of the core's own packets on this link, with no frame. Returns as the probe. */
int outbox_send_on(struct link *link, struct headers *headers);

/* Returns whether the backlog is now empty. */
bool outbox_flush(struct peer *peer);

void outbox_release_deferred(struct peer *peer);

/* Keeps a packet that bounced, with its ticket, and backs off. Returns false if it is not kept. */
bool outbox_bounce(struct peer *peer, const void *packet, size_t length, struct weft_op *ticket);

/* Returns how many of the kept packets had the ticket. */
unsigned outbox_forget_ticket(struct peer *peer, struct weft_op *ticket);

/* Drops the packets that bounced on a link that is gone. A numbered session has them still. */
void outbox_drop_bounced(struct peer *peer);
void outbox_clear(struct peer *peer);

/* ---- trace.c: with no port, a record names that of the peer's link ---- */

/* Only while the station has a trace. */
struct trace_point peer_trace_point(const struct peer *peer, const struct port *port);
void peer_trace_packet(struct peer *peer, const struct port *port, bool sent, const void *packet,
                       size_t captured, size_t length);
/* At any time. */
void link_trace(struct peer *peer, const struct port *port, enum trace_link_event event,
                const char *text);

/* ---- loss.c ---- */

/* A lost peer's last packets may be on other hardware, or on a connection not yet accepted. It
 * fails once it has been silent for this long, and for two looks at the descriptors. */
#define LAST_WORDS_NS (5 * MILLISECOND_NS)
#define LAST_WORDS_TICKS 2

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
