/* The interface of filters: modules that see every packet of every link, in both directions,
 * between the core and the hardware. docs/filters.md is the tutorial.
 *
 * An outgoing packet passes the filters in the order of weft.filters, and an incoming one in the
 * reverse order. Packets may be lost, repeated or out of order, so each must stand by itself.
 * Functions run on the endpoint's thread and never block. Endpoints share the module's state. */
#ifndef WEFT_FILTER_H
#define WEFT_FILTER_H

#include <weft/module.h>

#define WEFT_MAX_FILTERS 8
#define WEFT_MAX_FILTER_OVERHEAD 256
#define WEFT_MAX_FILTER_STATE 4096

enum weft_filter_flag {
    /* It changes no byte and has no overhead, so the peer need not have it. Peers must have all
     * other filters in the same order, with the same wire_version. */
    WEFT_FILTER_LOCAL = 1 << 0,
    /* Turns the hardware's reads, writes and mappings off, so that all data travels in packets. */
    WEFT_FILTER_EVERY_BYTE = 1 << 1,
    /* It may set `due_ns`. Turns mappings off, since a plain store cannot be held. */
    WEFT_FILTER_HOLDS = 1 << 2,
};

/* A packet, read or write on its way through the filters. Valid during the call. */
struct weft_passage {
    uint8_t *bytes; /* to be changed in place; NULL for a read or write */
    size_t length;
    void *link_state;      /* this filter's own for the link; zeroed at first */
    const char *peer_name; /* safe to log */
    /* With WEFT_FILTER_HOLDS, in receive() and transfer(): when it goes on, by weft_now_ns(). It
     * starts as the present. Raise it, and the core holds it until then, keeping the link's order.
     * Only the receiver holds a packet, so that one that was sent never waits for its sender. */
    uint64_t due_ns;
};

/* All functions are optional. One that refuses returns weft_fail(...), and otherwise WEFT_OK. */
struct weft_filter {
    uint32_t size;
    uint32_t flags;
    uint32_t overhead; /* the most that send() adds to a packet; it comes off the MTU */
    uint32_t link_state_size;

    /* `bytes` has room for `overhead` more. Refusing fails the peer. */
    int (*send)(struct weft_module *self, struct weft_passage *packet);
    /* Undoes send(), and never makes a packet longer than it was before that. The bytes come from
     * the wire, so check their length. A refused packet counts as damaged and is not delivered:
     * a numbered session sends it again, and otherwise the peer fails. Under back-pressure a packet
     * passes more than once. */
    int (*receive)(struct weft_module *self, struct weft_passage *packet);
    /* With WEFT_FILTER_HOLDS: this side is about to have the hardware read or write `length` bytes.
     * One with WEFT_HINT_NOW is not shown. */
    void (*transfer)(struct weft_module *self, struct weft_passage *transfer, bool is_write);
};

#endif
