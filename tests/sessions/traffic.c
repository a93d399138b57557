/* What the two applications do, and what they must see. */
#include "run.h"
#include <stdlib.h>
#include <string.h>

#define READ_SEED 77

static uint64_t seed_of(const struct side *side, uint64_t index)
{
    return 2 * index + (uint64_t)(side - run.sides);
}

static void take_message(struct side *side, const struct weft_completion *done)
{
    struct deed *deed = &side->other->deeds[done->tag];

    require((int)done->tag > side->last_message, "message %d came after %d", (int)done->tag,
            side->last_message);
    side->last_message = (int)done->tag;
    require_eq(done->length, deed->length);
    require_pattern(side->inbox, deed->length, seed_of(side->other, done->tag));
    deed->effects++;
}

static void take_write(struct side *side, uint64_t index)
{
    struct deed *deed = &side->other->deeds[index];

    require_eq(++deed->effects, 1);
    require_pattern(side->memory->slots[index], deed->length, seed_of(side->other, index));
}

static void sink(void *arg, const struct weft_completion *done)
{
    struct side *side = arg;
    struct deed *deed = done->context;

    require(!done->status || run.resets, "%s", done->error);
    side->errors += done->status != 0;
    side->receives -= done->kind == WEFT_RECV;
    if (done->kind <= WEFT_ATOMIC) {
        require_eq(++deed->completions, 1);
        deed->status = done->status;
        side->open--;
    } else if (done->kind == WEFT_RECV && !done->status) {
        take_message(side, done);
    } else if (done->kind == WEFT_REMOTE_WRITE && !done->status) {
        take_write(side, done->data);
    }
}

static void ignore_log(void *arg, enum weft_log_level level, const char *text)
{
}

void side_open(struct side *side, const char *const *settings)
{
    struct weft_context_attr attr = {sizeof(attr), .settings = settings,
                                     .log = getenv("SEED_LOG") ? NULL : ignore_log};

    require_ok(weft_context_open(&attr, &side->context));
    require_ok(weft_ep_open(
        side->context, &(struct weft_ep_attr){sizeof(struct weft_ep_attr), sink, side}, &side->ep));
    weft_ep_address(side->ep, &side->address);
    side->last_message = -1;
    side->memory = malloc(sizeof(*side->memory));
    require(side->memory);
    side->memory->counter = 0;
    pattern_fill(side->memory->source, LONGEST, READ_SEED);
    require_ok(weft_region_open(side->context, side->memory, sizeof(*side->memory),
                                WEFT_REMOTE_READABLE | WEFT_REMOTE_WRITABLE, &side->region));
    side->key = weft_region_key(side->region);
}

void side_close(struct side *side)
{
    weft_ep_close(side->ep);
    require_ok(weft_context_close(side->context));
    for (unsigned i = 0; i < DEEDS; i++)
        free(side->deeds[i].bytes);
    free(side->memory);
}

static void *target_of(const struct side *side, uint32_t kind, unsigned index)
{
    if (kind == WEFT_ATOMIC)
        return &side->memory->counter;
    return kind == WEFT_READ ? side->memory->source : side->memory->slots[index];
}

void side_act(struct side *side, uint32_t kind)
{
    static const uint32_t wishes[] = {0, 0, WEFT_DELIVERY, WEFT_ARRIVAL, WEFT_MORE};
    unsigned index = side->count;

    if (index == DEEDS)
        return;

    struct deed *deed = &side->deeds[index];
    size_t length = kind == WEFT_ATOMIC ? 8 : 1 + chance(chance(2) ? 200 : LONGEST);
    bool injects = kind == WEFT_SEND && length < 200 && chance(2);

    free(deed->bytes);
    *deed = (struct deed){kind, length, malloc(length), .awaited = !injects};
    require(deed->bytes);
    if (kind == WEFT_ATOMIC)
        memcpy(deed->bytes, &(uint64_t){1}, 8);
    else if (kind != WEFT_READ)
        pattern_fill(deed->bytes, length, seed_of(side, index));

    struct weft_request request = {
        sizeof(request),
        kind,
        (injects ? WEFT_INJECT : wishes[chance(COUNT(wishes))]) |
            (kind == WEFT_SEND ? WEFT_TAGGED : 0) | (kind == WEFT_WRITE ? WEFT_DATA : 0),
        side->peer,
        deed,
        &(struct iovec){deed->bytes, length},
        1,
        .tag = index,
        .data = index,
        .remote = &(struct weft_remote){(uintptr_t)target_of(side->other, kind, index), length,
                                        side->other->key},
        .remote_count = 1,
        .datatype = WEFT_UINT64,
        .atomic_op = WEFT_ATOMIC_SUM,
        .result = kind == WEFT_ATOMIC ? &deed->fetched : NULL};

    side->open += deed->awaited;

    int status = weft_post(side->ep, &request);

    if (!status) {
        side->count++;
        return;
    }
    require(run.resets, "%s", weft_last_error());
    side->open -= deed->awaited;
    require_ok(weft_peer_insert(side->ep, &side->other->address, NULL, &side->peer));
}

void side_progress(struct side *side)
{
    if (!side->receives) {
        side->receives++;
        require_ok(weft_recv(side->ep, WEFT_ANY_PEER, side->inbox, LONGEST, 0, UINT64_MAX,
                             WEFT_TAGGED, NULL));
    }
    require(weft_ep_progress(side->ep) >= 0);
}

bool side_is_done(const struct side *side)
{
    bool told = side->errors || side->other->errors;

    for (unsigned i = 0; i < side->count && !told; i++) {
        if (side->deeds[i].kind <= WEFT_WRITE && !side->deeds[i].effects)
            return false;
    }
    return !side->open;
}

void side_check(const struct side *side)
{
    uint64_t tried = 0, added = 0;

    for (unsigned i = 0; i < side->count; i++) {
        const struct deed *deed = &side->deeds[i];

        require_eq(deed->completions, deed->awaited);
        if (deed->kind == WEFT_READ && !deed->status)
            require_pattern(deed->bytes, deed->length, READ_SEED);
        if (deed->kind != WEFT_ATOMIC)
            continue;
        if (!deed->status) {
            require(added <= deed->fetched && deed->fetched <= tried);
            added = deed->fetched + 1;
        }
        tried++;
    }
    require(added <= side->other->memory->counter && side->other->memory->counter <= tried);
}
