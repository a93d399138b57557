/* Rails: further links of a numbered session, each between one device here and one at the peer.
 * Long operations are spread over them. Nothing here is made before the first such operation. */
#ifndef FRAMEWORK_RAILS_H
#define FRAMEWORK_RAILS_H

#include "peer.h"

/* Beside enum weft_hint, and never shown to hardware: it is part of a long operation. */
#define HINT_SPREAD (1U << 31)

/* Hardware takes each for an endpoint of its own, so that any two can have a link. */
struct rail_port {
    struct port port;
    struct weft_identity identity;
    struct weft_address address;
    struct weft_rail_stats *stats;
};

/* An endpoint's rail ports. To progress they are one port, which is cheap to poll while idle. */
struct yard {
    struct port *port;
    struct rail_port *ports[WEFT_MAX_RAIL_PORTS];
    unsigned count;
    struct rail_ports {
        struct rail_port **all; /* NULL until they have been opened */
        unsigned count;
    } of[WEFT_MAX_HARDWARE];
    struct keyed links;    /* by their port and the secret of the far one */
    struct list watched;   /* sessions whose rails have work */
    struct list abandoned; /* slices that hardware holds, of sessions that are over */
    uint64_t look_ns;      /* when to look at the watched */
    uint64_t seen_ticks;
    size_t slices_out;
    unsigned heat; /* polls until it counts as idle */
    unsigned turn;
};

struct rail_locator {
    uint8_t length;
    uint8_t bytes[sizeof(((struct weft_port *)0)->locator)];
};

struct rail_link {
    struct link link;
    struct rail *rail; /* NULL once its session is over */
    struct keyed_node by_secret;
    struct weft_identity identity;
    struct rail_locator locator;
};

enum rail_state {
    RAIL_DOWN,
    RAIL_CALLING, /* its link waits for the hardware, or for the peer's call */
    RAIL_JOINING, /* connected, but no ping has been answered */
    RAIL_UP,
};

/* What is on its way over one link, and how fast that drains. */
struct load {
    struct list slices;
    uint64_t bytes;
    uint64_t since_ns;
    double drained_bytes, drained_ns; /* sums in which the past fades */
    uint64_t horizon_ns;              /* it gets as much as it drains in this time */
};

/* Counts that start afresh with each link of a rail. */
struct tally {
    uint64_t packed, marked, confirmed; /* bytes of packets: sent, named in a ping, in a pong */
    uint64_t sent, received, told;      /* bytes that this side has moved, and their sum as told */
    uint64_t their_mark, their_sent, their_received;
};

struct rail {
    struct rails *rails;
    struct link *link; /* until it is closed */
    uint8_t state;     /* enum rail_state */
    uint8_t mine, theirs;
    uint32_t generation; /* counts its links */
    bool owes_closed;    /* the peer has yet to be told that its link is closed here */
    bool awaits_closed;  /* and we, that it is closed there */
    bool unfenced;       /* until then a write may still land from it */
    bool dials, owes_ping, owes_pong, asked;
    bool was_up;
    uint8_t strikes, patience;
    uint32_t tried; /* partners that it has not reached */
    uint64_t retry_ns, pause_ns, changed_ns;
    struct load load;
    struct tally tally;
};

#define MAIN_RAIL WEFT_MAX_RAILS

struct rails {
    struct peer *peer;
    struct port *base; /* the first port of their hardware; NULL until they are wanted */
    bool leads;        /* this side pairs the devices, and the peer dials */
    bool wanted, owes_wish;
    unsigned count, up, unfenced;
    /* The last stands for the session's link while that is no rail. Its `link` is not used. */
    struct rail all[WEFT_MAX_RAILS + 1];

    struct rail_locator offers[WEFT_MAX_RAILS];
    uint32_t offered;
    unsigned offer_count;

    struct list watched;
    struct list waiting; /* slices that no link has yet, oldest first */
    struct list ended;   /* jobs whose tickets are due */
    uint64_t waiting_bytes;
    struct rail *run; /* where packets are going */
    struct far_keys *keys;
};

static inline bool port_is_rail(const struct port *port)
{
    return port->device->public.first;
}

static inline bool link_is_rail(const struct link *link)
{
    return port_is_rail(link_port(link));
}

/* NULL for a link that is no rail's, or whose session is over. */
static inline struct rail *link_rail(const struct link *link)
{
    return link_is_rail(link) ? ((const struct rail_link *)link)->rail : NULL;
}

static inline struct rails *rails_of(const struct peer *peer)
{
    return peer->numbering->rails;
}

static inline unsigned rail_slot(const struct rail *rail)
{
    return (unsigned)(rail - rail->rails->all);
}

/* Names one link of a rail in packets. */
static inline uint32_t rail_id(const struct rail *rail)
{
    return rail_slot(rail) == MAIN_RAIL ? MAIN_RAIL : rail->generation << 8 | rail_slot(rail);
}

/* The link to send on, or NULL. */
static inline struct link *rail_link(const struct rail *rail)
{
    struct link *session_link = rail->rails->peer->link;

    if (rail_slot(rail) == MAIN_RAIL)
        return session_link && !link_is_rail(session_link) ? session_link : NULL;
    return rail->state >= RAIL_JOINING ? rail->link : NULL;
}

static inline struct rail_port *rail_port(const struct rail *rail)
{
    const struct port *base = rail->rails->base;

    return base->station->yard->of[port_index(base)].all[rail->mine];
}

/* Whether the session is on the rails' hardware. */
static inline bool rails_apply(const struct rails *rails)
{
    return rails->base && rails->peer->link &&
           port_index(link_port(rails->peer->link)) == port_index(rails->base);
}

/* ---- yard.c: the ports ---- */

/* Makes the station's yard, unless it has one. False if memory ran out. */
bool yard_prepare(struct station *station);

/* The rail ports of that port's hardware, which the first call opens. */
const struct rail_ports *yard_ports(struct port *base);

/* The first port of the hardware that packets name by this tag, or NULL. */
struct port *yard_base(struct station *station, uint64_t tag);

/* Something was sent on a rail. */
void yard_stir(struct yard *yard);

/* A link, which is one of the peer's, to the port that the peer has with that number. */
struct link *yard_link(struct rail *rail, const struct rail_locator *locator);
void yard_forget_link(struct link *link);

/* As weft_port_link(), on a rail port. */
struct weft_link *yard_find_link(struct port *port, const uint8_t *address, size_t length);

void yard_close(struct station *station);

/* ---- rail.c: agreeing on rails, and their coming and going ---- */

/* The session's rails, made on first use. NULL if memory ran out. */
struct rails *rails_prepare(struct peer *peer);

/* The bits of enum extension that a handshake on this port has for rails and keys. */
uint32_t rails_extensions(const struct port *port);

/* A long operation could use rails. Sets them up, if both sides have what it takes. */
void rails_want(struct peer *peer);

/* Closes them until they are wanted again. */
void rails_halt(struct peer *peer);
void rails_clear(struct peer *peer);

void rail_receive(struct peer *peer, const struct weft_packet *packet);
void rail_connected(struct link *link);
void rail_joined(struct rail *rail);

/* The link of a rail, or the session's, has been retired. */
void rails_note_retired(struct link *link);

/* Ends the rail's link, for the reason in the error text. */
void rail_fail(struct rail *rail);

/* Returns false if something waits for room in the hardware. */
bool rails_attend(struct peer *peer);

/* Tries again rails that are down. Returns whether the peer has to be looked at again. */
bool rails_sweep(struct peer *peer, uint64_t now_ns);

/* ---- rail_pair.c ---- */

/* Pairs the rail with the least used of its nearest partners that it has not tried. If none is
 * left, sets the time to start over, and returns false. */
bool rail_find_partner(struct rail *rail);

/* ---- rail_watch.c: telling a dead rail from a busy peer ---- */

/* Sends the pings and pongs that are owed. Returns false if one must wait for room. */
bool ping_flush(struct rail *rail);
void ping_receive(struct link *link, const struct weft_packet *packet);

void rails_watch(struct rails *rails);
void rails_look(struct yard *yard);

/* ---- rail_load.c: how much each link gets ---- */

void load_reset(struct load *load);
void load_add(struct rail *rail, uint64_t bytes);

/* So many bytes have arrived, at the peer or here. */
void load_drain(struct rail *rail, uint64_t bytes, bool outward);

/* The one of these rails, as bits, that should take the next of `backlog` bytes, and how many it
 * should take. NULL if they all have enough for now. */
struct rail *load_choose(struct rails *rails, uint64_t usable, uint64_t backlog, uint64_t *length);

/* The link for a packet of a long operation, or NULL if it has to wait. */
struct link *load_carrier(struct link *session_link, size_t length);
void load_carried(struct link *carrier, size_t length);

/* ---- stripe.c: reads and writes in slices ---- */

/* As transfer(), on the link of a numbered session. */
int stripe_transfer(struct link *link, const struct weft_transfer *transfer,
                    struct weft_op *ticket);
void slice_returned(struct weft_op *ticket, int status, int vendor_code);

/* Hands out slices, and returns tickets. Returns false if the hardware lacked room. */
bool stripes_attend(struct rails *rails);

bool stripes_hold_writes(const struct rail *rail);
void stripes_clear(struct rails *rails);

/* Frees those whose tickets closed hardware has forgotten. */
void stripes_fini(struct station *station);

/* ---- rail_keys.c: what a peer's key is on each of its devices ---- */

struct far_keys {
    uint64_t key;
    uint64_t known; /* bits, by the peer's numbers for its rails, and MAIN_RAIL */
    uint8_t hardware;
    bool asked, answered;
    uint32_t halves[WEFT_MAX_RAILS + 1];
};

/* NULL until the peer has answered. */
const struct far_keys *keys_find(struct rails *rails, uint64_t key);

/* Has the peer asked again. With `only_refused`, only if it had nothing to tell. */
void keys_forget(struct rails *rails, uint64_t key, bool only_refused);
void keys_receive(struct peer *peer, const struct weft_packet *packet);

#endif
