/* One run of the property test: random endpoints, random operations and random faults, all decided
 * by a seed, and a record of what should come of them. */
#ifndef TESTS_SIM_MODEL_H
#define TESTS_SIM_MODEL_H

#include "harness.h"
#include <weft/sim.h>

#define MAX_ACTORS 4
#define MAX_DEEDS 256
#define MAX_LENGTH (24 * KIB)
#define SHORT_TRANSFER 3000 /* the smallest hw_sim.max_transfer */
#define ONE_PACKET 700      /* fits the smallest hw_sim.mtu */
#define UNTOUCHED 0xee      /* what a destination holds at first */
#define INDEX_MASK 0xffff   /* the bits of a masked tag that hold its message's number */

/* Each lane has tags of its own and as many receives as messages, so that all of them match. */
enum lane {
    UNTAGGED_FROM_ANY,
    EXACT_TAG_FROM_ONE,
    MASKED_TAG_FROM_ANY,
    MASKED_TAG_FROM_ONE,
    MANY_IN_ONE_BUFFER, /* masked tags from any, and WEFT_MULTI: some receives stay empty */
    LANES
};

enum flaw {
    FLAWLESS,
    BAD_KEY,
    BAD_RANGE,
    BAD_RIGHTS
};

/* How an actor posts what has one piece. */
enum way {
    BY_SHORT_CALLS = 1 << 0, /* weft_send() and weft_recv(), or else weft_post() */
    UNDER_LOCK = 1 << 1,
    WAYS = 1 << 2,
    ANY_WAY = WAYS,
};

/* What a seed does not decide. */
struct variant {
    bool verbose, no_plain_messages;
    enum way way;
};

struct actor {
    struct run *run;
    struct weft_context *context;
    struct weft_ep *ep;
    struct weft_address address;
    struct weft_module *device;
    enum way way;
    unsigned away_until; /* it is not polled until run.polls gets here */
    bool owns_context, caches_registrations;
    weft_peer_t peers[MAX_ACTORS];  /* WEFT_ANY_PEER until inserted */
    weft_peer_t former[MAX_ACTORS]; /* the handle before a removal */

    /* Targets of atomics: one cell for each initiator, whose history is known, and one for all. */
    uint64_t cells[MAX_ACTORS + 1], expected_cells[MAX_ACTORS + 1];
    struct weft_region *cell_region;
    unsigned rejection_events, refused_writes;
};

/* An operation. `from` posts it, and `to` is its peer: NULL for any. */
struct deed {
    struct actor *from, *to;
    unsigned number; /* the seed of its bytes */
    struct weft_request request;
    struct iovec iov[6];
    size_t length;
    enum lane lane;
    enum flaw flaw;
    bool fenced; /* it, or an earlier operation towards the same peer, has WEFT_FENCE */
    unsigned fence_number;

    uint8_t *target; /* of a write or read */
    struct weft_remote remote[WEFT_MAX_REMOTE];
    struct weft_region *region;
    unsigned target_seed; /* of the bytes that a read should find */
    uint64_t operand, compare, result, expected_result;

    unsigned completions, remote_completions;
    struct weft_completion completion;
    uint8_t *received; /* a copy of the buffer as it was on completion */
    bool matched, canceled;
    bool promised;                 /* it must arrive although its sender makes no further call */
    struct weft_completion peeked; /* what a peek said of the message that a receive claimed */
    struct weft_completion part;   /* how a message arrived in a WEFT_MULTI buffer */
};

struct half_message {
    struct actor *receiver, *sender;
    enum lane lane;
    bool is_send; /* or else the receive */
};

struct run {
    uint64_t seed, random_state;
    uint64_t digest;  /* of all traffic, with its times */
    uint64_t results; /* a digest of all completions */
    bool verbose, no_plain_messages;
    enum way way;
    bool chatters; /* most messages are short and simple, and so can be plain */
    bool bounces;  /* and so senders may have to repeat packets */
    unsigned polls, away_permille;
    const struct weft_sim_service *sim;
    struct weft_module *world;
    unsigned hold_percent, deny_percent;

    struct actor actors[MAX_ACTORS];
    unsigned actor_count;
    struct actor *victim; /* once it has been struck */
    struct deed deeds[MAX_DEEDS];
    unsigned deed_count;
    struct half_message owed[MAX_DEEDS];
    unsigned owed_count;
};

/* chance.c */
uint64_t below(struct run *run, uint64_t bound);
bool percent(struct run *run, unsigned likelihood);
#define ONE_OF(run, ...)                                                                           \
    ((const uint64_t[]){__VA_ARGS__}[below(run, COUNT(((const uint64_t[]){__VA_ARGS__})))])
void digest(uint64_t *digest, uint64_t value);

/* Memory at addresses that depend only on the seed, since a registration cache looks at them. */
void arena_reset(void);
void *arena_take(size_t length);
/* Weft has handed it back. From now on it must be left alone. */
void arena_retire(void *buffer, size_t length);
void arena_require_undisturbed(void);

/* actors.c */
void actors_open(struct run *run);
void actor_reconfigure(struct actor *actor);
weft_peer_t actor_peer(struct actor *actor, const struct actor *other);
void actor_replace_peer(struct actor *actor, const struct actor *other);
bool actor_knows_as(const struct actor *actor, const struct actor *other, weft_peer_t handle);
struct weft_region *actor_open_region(struct actor *actor, void *start, size_t length,
                                      uint32_t access);
void actors_close(struct run *run);

/* deeds.c */
struct deed *deed_new(struct actor *from, struct actor *to, enum weft_kind kind);
size_t any_length(struct run *run);
void give_buffer(struct deed *deed, size_t length, bool is_source);
void give_source(struct deed *deed);
void post(struct deed *deed);
void post_something(struct run *run);

/* messages.c */
void post_message(struct actor *from, struct actor *to);
void post_something_owed(struct run *run);
bool cancel(struct deed *receive);
void owe_directed_receives_again(struct actor *actor, struct actor *sender);
void cancel_something(struct actor *actor);
void on_part(struct actor *actor, const struct weft_completion *part);
bool has_been_received(const struct deed *send);
void check_messages(struct run *run);

/* checks.c */
#define require_of(deed, condition, what) require(condition, "#%u: %s", (deed)->number, what)
bool is_untouched(const uint8_t *bytes, size_t length);
void on_completion(void *actor, const struct weft_completion *completion);
bool involves_victim(const struct run *run, const struct deed *deed);
void note_promises(struct actor *sender);
bool promises_are_kept(struct run *run, unsigned *broken);
void check_quiet_actors(struct run *run);
void check_outcome(struct run *run);

/* property.c */
void poll_someone(struct run *run);

#endif
