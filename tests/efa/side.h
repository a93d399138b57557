/* One end of an exchange, Weft or libfabric, on a device of its own. Both take the same orders. */
#ifndef TESTS_EFA_SIDE_H
#define TESTS_EFA_SIDE_H

#include "host.h"
#include "orders.h"

enum library {
    WEFT,
    RELEASED_WEFT,
    SYSTEM_LIBFABRIC,
    CONDA_LIBFABRIC,
};

struct side {
    enum library library;
    struct greeting self;
    uint8_t *arena;

    struct node *node; /* Weft's */
    weft_peer_t peer;
    int refusal;          /* of its latest order */
    struct child process; /* any other's */
};

struct side_options {
    const char *device;
    const char *const *settings;    /* for Weft */
    const char *const *environment; /* for libfabric */
    bool zero_copy;                 /* for libfabric */
};

/* Skips the test if that library is not installed. */
struct side *side_open(enum library library, const struct side_options *options);
/* Requires that a libfabric process ends well. */
void side_close(struct side *side);

void side_insert(struct side *side, const struct side *other);
void side_remove(struct side *side);
void side_order(struct side *side, const struct order *order);
/* Returns once the side has posted its earlier orders, none of which may have completed. */
void side_catch_up(struct side *side);
struct answer side_await(struct side *side);
/* Takes an answer if there is one. It may be an error, or an event. */
bool side_poll(struct side *side, struct answer *answer);

enum packet_type {
    EOR = 7,
    HANDSHAKE = 9,
    RECEIPT = 10,
    READ_NACK = 11,
    FIRST_REQUEST = 64,
    EAGER_RTM = 64,
    MEDIUM_RTM = 66,
    LONGCTS_RTM = 68,
    EAGER_RTW = 70,
    LONGCTS_RTW = 71,
    SHORT_RTR = 72,
    LONGCTS_RTR = 73,
    WRITE_RTA = 74,
    FETCH_RTA = 75,
    COMPARE_RTA = 76,
    LONGREAD_RTM = 128,
    LONGREAD_RTW = 130,
    DC_EAGER_RTM = 133,
    DC_MEDIUM_RTM = 135,
    DC_LONGCTS_RTM = 137,
    DC_EAGER_RTW = 139,
    DC_LONGCTS_RTW = 140,
    DC_WRITE_RTA = 141,
    RUNTREAD_RTM = 145,
};

#define FLAG_CONTINUES 0x2000

/* What a side's device has sent since wire_mark(), according to the fabric's log. */
struct traffic {
    unsigned packets[256]; /* by type */
    uint16_t flags[256];   /* all that were set on that type */
    unsigned reads, writes, immediate_writes;
    unsigned total, bounces, failures;
};

void wire_mark(void);
struct traffic wire_traffic(const struct side *side);

#endif
