/* Random operations: what all of them share, and the one-sided ones. */
#include "model.h"
#include <string.h>

static struct actor *anyone(struct run *run)
{
    return &run->actors[below(run, run->actor_count)];
}

size_t any_length(struct run *run)
{
    uint64_t near_a_packet = ONE_OF(run, 1024, 1500, 4096, 8928) - below(run, 220);

    return ONE_OF(run, 0, near_a_packet, 1 + below(run, 64), below(run, 1000), below(run, 9000),
                  below(run, MAX_LENGTH));
}

struct deed *deed_new(struct actor *from, struct actor *to, enum weft_kind kind)
{
    struct run *run = from->run;
    struct deed *deed = &run->deeds[run->deed_count];

    require(run->deed_count < MAX_DEEDS);
    *deed = (struct deed){.from = from, .to = to, .number = run->deed_count++};
    deed->request = (struct weft_request){.size = sizeof deed->request,
                                          .kind = kind,
                                          .peer = to ? actor_peer(from, to) : WEFT_ANY_PEER,
                                          .context = deed,
                                          .iov = deed->iov,
                                          .remote = deed->remote};
    return deed;
}

/* A local buffer in one or several pieces; a source gets the deed's pattern. */
void give_buffer(struct deed *deed, size_t length, bool is_source)
{
    static uint8_t pattern[MAX_LENGTH];
    struct run *run = deed->from->run;
    size_t count = percent(run, 70) ? 1 : 1 + below(run, COUNT(deed->iov));

    if (is_source)
        pattern_fill(pattern, length, deed->number);
    for (size_t i = 0, at = 0; i < count; at += deed->iov[i++].iov_len) {
        size_t piece = i + 1 == count ? length - at : below(run, length - at + 1);

        deed->iov[i] = (struct iovec){arena_take(piece), piece};
        if (is_source)
            memcpy(deed->iov[i].iov_base, pattern + at, piece);
    }
    deed->length = length;
    deed->request.iov_count = count;
}

/* Flags for a send or a write. The data names the deed. */
void give_source(struct deed *deed)
{
    struct run *run = deed->from->run;

    if (run->chatters && percent(run, 80)) {
        give_buffer(deed, below(run, ONE_PACKET), true);
        deed->request.flags = ONE_OF(run, 0, WEFT_COPY, WEFT_INJECT, WEFT_INJECT | WEFT_NOW);
        deed->request.flags |= ONE_OF(run, 0, WEFT_DATA, WEFT_MORE);
        deed->request.data = deed->number;
        return;
    }
    give_buffer(deed, any_length(run), true);

    uint32_t level =
        ONE_OF(run, 0, 0, 0, 0, 0, WEFT_DELIVERY, WEFT_DELIVERY, WEFT_ARRIVAL, WEFT_HANDOVER);

    deed->request.flags = level | ONE_OF(run, 0, 0, WEFT_DATA);
    deed->request.flags |= ONE_OF(run, 0, 0, 0, WEFT_MORE);
    deed->request.data = deed->number | ONE_OF(run, 0, 0, 0, (uint64_t)0xdada << 40);
    if (deed->length > WEFT_MAX_INJECT || percent(run, 60))
        return;
    deed->request.flags |= level ? WEFT_COPY : ONE_OF(run, WEFT_COPY, WEFT_INJECT);
    deed->request.flags |= deed->length <= ONE_PACKET && percent(run, 50) ? WEFT_NOW : 0;
}

static void note_fence(struct run *run, struct deed *deed)
{
    for (const struct deed *other = run->deeds; other <= deed; other++) {
        if (other->from == deed->from && other->to == deed->to &&
            other->request.flags & WEFT_FENCE) {
            deed->fenced = true;
            deed->fence_number = other->number;
        }
    }
}

static int post_once(const struct deed *deed)
{
    const struct weft_request *request = &deed->request;
    const struct iovec *piece = request->iov;
    struct weft_ep *ep = deed->from->ep;
    bool is_short = (deed->from->way & BY_SHORT_CALLS) && request->iov_count == 1 &&
                    !request->message && !(request->flags & WEFT_MULTI);

    if (is_short && request->kind == WEFT_SEND)
        return weft_send(ep, request->peer, piece->iov_base, piece->iov_len, request->tag,
                         request->data, request->flags, request->context);
    if (is_short && request->kind == WEFT_RECV)
        return weft_recv(ep, request->peer, piece->iov_base, piece->iov_len, request->tag,
                         request->ignore, request->flags, request->context);
    return weft_post(ep, request);
}

void post(struct deed *deed)
{
    struct run *run = deed->from->run;
    uint32_t kind = deed->request.kind;
    int status;

    if (kind <= WEFT_ATOMIC && percent(run, 5))
        deed->request.flags |= WEFT_FENCE;
    note_fence(run, deed);
    if (run->verbose)
        fprintf(stderr, "%td posts #%u to %td: kind %u, flags %#x, %zu bytes, lane %d, flaw %d\n",
                deed->from - run->actors, deed->number, deed->to ? deed->to - run->actors : -1,
                kind, deed->request.flags, deed->length, deed->lane, deed->flaw);
    for (unsigned tries = 0; (status = post_once(deed)) == WEFT_ERR_AGAIN; poll_someone(run))
        require(++tries < 100000, "#%u is never accepted", deed->number);
    if (status != WEFT_OK) {
        require(involves_victim(run, deed), "#%u is refused: %s", deed->number, weft_last_error());
        require_eq(deed->completions, 0);
        deed->completion.status = status;
        deed->completions = !(deed->request.flags & WEFT_INJECT);
    } else if (deed->request.flags & (WEFT_COPY | WEFT_INJECT) && kind != WEFT_ATOMIC) {
        for (size_t i = 0; i < deed->request.iov_count; i++)
            arena_retire(deed->iov[i].iov_base, deed->iov[i].iov_len);
    }
}

/* ---- Writes and reads ---- */

static void cut_ranges(struct deed *deed, const struct weft_region *region)
{
    struct run *run = deed->from->run;
    size_t count = percent(run, 70) ? 1 : 1 + below(run, WEFT_MAX_REMOTE);

    for (size_t i = 0, at = 0; i < count; at += deed->remote[i++].length) {
        size_t left = deed->length - at;

        deed->remote[i] = (struct weft_remote){(uintptr_t)deed->target + at,
                                               i + 1 == count ? left : below(run, left + 1),
                                               weft_region_key(region)};
    }
    deed->request.remote_count = count;
}

/* Hardware checks one piece of a transfer at a time, so every piece of a flawed request is bad. */
static void give_target(struct deed *deed, uint32_t access)
{
    bool may_be_cut = deed->request.iov_count > 1 || deed->length > SHORT_TRANSFER;
    struct run *run = deed->from->run;

    if (deed->length && percent(run, 12))
        deed->flaw = ONE_OF(run, BAD_KEY, BAD_RANGE, BAD_RIGHTS);
    if (deed->flaw == BAD_RIGHTS)
        access = access == WEFT_REMOTE_READABLE ? WEFT_REMOTE_WRITABLE : WEFT_REMOTE_READABLE;
    else if (access == WEFT_REMOTE_WRITABLE)
        access |= WEFT_REMOTE_READABLE;
    deed->target = arena_take(deed->length + 1);
    deed->region = actor_open_region(deed->to, deed->target, deed->length + 1, access);
    cut_ranges(deed, deed->region);
    for (size_t i = 0; i < deed->request.remote_count; i++) {
        deed->remote[i].key ^= deed->flaw == BAD_KEY ? 0x5a5a5a5a : 0;
        if (deed->flaw == BAD_RANGE && may_be_cut)
            deed->remote[i].address += deed->length + 1;
        else if (deed->flaw == BAD_RANGE)
            deed->remote[i].address =
                (uintptr_t)deed->target + deed->length + 2 - deed->remote[i].length;
    }
}

static void post_write(struct actor *from, struct actor *to)
{
    struct deed *deed = deed_new(from, to, WEFT_WRITE);

    give_source(deed);
    give_target(deed, WEFT_REMOTE_WRITABLE);
    post(deed);
}

static const struct deed *latest_good_write(const struct actor *from, const struct actor *to)
{
    for (unsigned i = from->run->deed_count; i-- > 0;) {
        const struct deed *deed = &from->run->deeds[i];

        if (deed->request.kind == WEFT_WRITE && deed->from == from && deed->to == to && !deed->flaw)
            return deed;
    }
    return NULL;
}

/* Reads memory of its own or, behind a fence, what an earlier write is putting there. */
static void post_read(struct actor *from, struct actor *to)
{
    const struct deed *write = percent(from->run, 25) ? latest_good_write(from, to) : NULL;
    struct deed *deed = deed_new(from, to, WEFT_READ);

    give_buffer(deed, write ? write->length : any_length(from->run), false);
    deed->target_seed = write ? write->number : deed->number;
    if (write) {
        deed->request.flags = WEFT_FENCE;
        deed->target = write->target;
        cut_ranges(deed, write->region);
    } else {
        give_target(deed, WEFT_REMOTE_READABLE);
        pattern_fill(deed->target, deed->length, deed->number);
    }
    post(deed);
}

/* ---- Atomics ---- */

static uint64_t value_after(const struct deed *deed, uint64_t before)
{
    switch (deed->request.atomic_op) {
    case WEFT_ATOMIC_SUM:
        return before + deed->operand;
    case WEFT_ATOMIC_PROD:
        return before * deed->operand;
    case WEFT_ATOMIC_BXOR:
        return before ^ deed->operand;
    default:
        return before == deed->compare ? deed->operand : before;
    }
}

/* The operations on an initiator's own cell do not commute, so they show any change of order. */
static void post_atomic(struct actor *from, struct actor *to)
{
    struct run *run = from->run;
    struct deed *deed = deed_new(from, to, WEFT_ATOMIC);
    struct weft_request *request = &deed->request;
    bool shared = percent(run, 25);
    size_t cell = shared ? MAX_ACTORS : (size_t)(from - run->actors);

    request->datatype = WEFT_UINT64;
    request->atomic_op = shared ? WEFT_ATOMIC_SUM
                                : ONE_OF(run, WEFT_ATOMIC_SUM, WEFT_ATOMIC_PROD, WEFT_ATOMIC_BXOR,
                                         WEFT_ATOMIC_SWAP_EQ);
    deed->operand = 2 * below(run, UINT32_MAX) + 1;
    deed->compare = to->expected_cells[cell] + below(run, 2);
    request->compare = request->atomic_op == WEFT_ATOMIC_SWAP_EQ ? &deed->compare : NULL;
    if (request->compare || (!shared && percent(run, 50)))
        request->result = &deed->result;
    else
        request->flags = ONE_OF(run, 0, WEFT_DELIVERY, WEFT_INJECT);
    deed->flaw = percent(run, 10) ? BAD_KEY : FLAWLESS;
    deed->length = sizeof(uint64_t);
    deed->iov[0] = (struct iovec){&deed->operand, deed->length};
    deed->remote[0] = (struct weft_remote){(uintptr_t)&to->cells[cell], deed->length,
                                           weft_region_key(to->cell_region) ^ deed->flaw << 20};
    request->iov_count = request->remote_count = 1;
    deed->expected_result = to->expected_cells[cell];
    if (!deed->flaw)
        to->expected_cells[cell] = value_after(deed, deed->expected_result);
    post(deed);
}

void post_something(struct run *run)
{
    struct actor *from = anyone(run), *to = anyone(run);
    uint64_t roll = below(run, 100);

    if (to == from)
        to = anyone(run);
    if (from == run->victim || from->away_until > run->polls)
        return;
    if (roll < 3)
        cancel_something(from);
    else if (roll < 53)
        post_message(from, to);
    else if (roll < 71)
        post_write(from, to);
    else if (roll < 82)
        post_read(from, to);
    else if (roll < 95)
        post_atomic(from, to);
    else
        post(deed_new(from, percent(run, 50) ? to : NULL, WEFT_FLUSH));
}
