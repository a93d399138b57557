/* Random messages, every way to receive them, and which receive should get which. */
#include "model.h"

#define LANE_SHIFT 32

/* ---- Posting ---- */

static bool has_masked_tag(enum lane lane)
{
    return lane >= MASKED_TAG_FROM_ANY;
}

static bool is_directed(enum lane lane)
{
    return lane == EXACT_TAG_FROM_ONE || lane == MASKED_TAG_FROM_ONE;
}

static void put_in_lane(struct deed *deed, enum lane lane)
{
    deed->lane = lane;
    deed->request.tag |= (uint64_t)lane << LANE_SHIFT;
    deed->request.flags |= lane == UNTAGGED_FROM_ANY ? 0 : WEFT_TAGGED;
}

static void post_send(const struct half_message *half)
{
    struct deed *deed = deed_new(half->sender, half->receiver, WEFT_SEND);

    give_source(deed);
    deed->request.tag = has_masked_tag(half->lane) ? deed->number : 0;
    put_in_lane(deed, half->lane);
    post(deed);
}

/* More of the message, or news of its sender's death, may come while it is claimed. */
static void claim_if_waiting(struct deed *deed)
{
    struct weft_request *request = &deed->request;
    struct run *run = deed->from->run;
    int status = weft_peek(deed->from->ep, request->peer, request->tag, request->ignore,
                           request->flags, &deed->peeked, sizeof deed->peeked, &request->message);

    require_of(deed, status == WEFT_OK || status == WEFT_ERR_NOT_FOUND, weft_last_error());
    for (uint64_t left = status == WEFT_OK ? below(run, 20) : 0; left > 0; left--)
        poll_someone(run);
}

static void make_multi(struct deed *deed)
{
    struct run *run = deed->from->run;

    deed->length = ONE_OF(run, MAX_LENGTH, 1 + any_length(run));
    deed->iov[0] = (struct iovec){arena_take(deed->length), deed->length};
    deed->request.iov_count = 1;
    deed->request.flags |= WEFT_MULTI;
    deed->request.min_free = ONE_OF(run, 0, 64, 4096);
}

static void post_receive(const struct half_message *half)
{
    struct run *run = half->receiver->run;
    struct deed *deed =
        deed_new(half->receiver, is_directed(half->lane) ? half->sender : NULL, WEFT_RECV);

    deed->request.ignore = has_masked_tag(half->lane) ? INDEX_MASK : 0;
    put_in_lane(deed, half->lane);
    if (half->lane == MANY_IN_ONE_BUFFER) {
        make_multi(deed);
    } else {
        give_buffer(deed, percent(run, 80) ? MAX_LENGTH : any_length(run), false);
        if (percent(run, 30))
            claim_if_waiting(deed);
        deed->request.flags |= percent(run, 5) ? WEFT_DISCARD : 0;
    }
    post(deed);
}

static void post_half(const struct half_message *half)
{
    const struct actor *victim = half->receiver->run->victim;

    if (half->is_send && half->sender != victim)
        post_send(half);
    else if (!half->is_send && half->receiver != victim)
        post_receive(half);
}

/* Posts a message or its receive now, and owes the other. */
void post_message(struct actor *from, struct actor *to)
{
    struct run *run = from->run;
    struct half_message half = {to, from, below(run, LANES), percent(run, 65)};

    post_half(&half);
    half.is_send = !half.is_send;
    run->owed[run->owed_count++] = half;
}

void post_something_owed(struct run *run)
{
    struct half_message *slot = &run->owed[below(run, run->owed_count)], half = *slot;

    *slot = run->owed[--run->owed_count];
    post_half(&half);
}

/* Returns whether the receive was still unmatched. */
bool cancel(struct deed *receive)
{
    receive->canceled = true;

    int status = weft_cancel(receive->from->ep, receive);

    require_of(receive, status == WEFT_OK || status == WEFT_ERR_NOT_FOUND, weft_last_error());
    return receive->canceled = status == WEFT_OK;
}

/* Cancels a receive, and owes another in its place. */
void cancel_something(struct actor *actor)
{
    struct run *run = actor->run;

    for (struct deed *deed = run->deeds; deed < run->deeds + run->deed_count; deed++) {
        if (deed->from != actor || deed->request.kind != WEFT_RECV || deed->completions ||
            deed->canceled || percent(run, 50))
            continue;
        if (cancel(deed))
            run->owed[run->owed_count++] = (struct half_message){actor, deed->to, deed->lane};
        return;
    }
}

/* Removing the sender cancels them, but leaves the messages that are on their way. */
void owe_directed_receives_again(struct actor *actor, struct actor *sender)
{
    struct run *run = actor->run;

    for (struct deed *deed = run->deeds; deed < run->deeds + run->deed_count; deed++)
        if (deed->from == actor && deed->to == sender && deed->request.kind == WEFT_RECV &&
            !deed->completions)
            run->owed[run->owed_count++] = (struct half_message){actor, sender, deed->lane};
}

/* ---- Checking ---- */

static bool has_message(const struct weft_completion *got)
{
    return got->status == WEFT_OK || got->status == WEFT_ERR_TRUNCATED;
}

/* Whether `bytes`, with that much room, got the message that the completion describes. */
static bool carries(const struct weft_completion *got, const uint8_t *bytes, size_t room,
                    const struct deed *send)
{
    size_t length = got->flags & WEFT_DISCARD ? 0 : send->length < room ? send->length : room;
    bool truncated = length < send->length && !(got->flags & WEFT_DISCARD);
    uint32_t has_data = send->request.flags & WEFT_DATA;

    return got->full_length == send->length && got->length == length &&
           got->status == (truncated ? WEFT_ERR_TRUNCATED : WEFT_OK) &&
           (send->lane == UNTAGGED_FROM_ANY || got->tag == send->request.tag) &&
           (got->flags & WEFT_DATA) == has_data && (!has_data || got->data == send->request.data) &&
           pattern_mismatch(bytes, length, send->number) == length;
}

static bool shares_lane(const struct deed *send, const struct deed *receive, weft_peer_t sender)
{
    return send->request.kind == WEFT_SEND && send->to == receive->from &&
           send->lane == receive->lane && actor_knows_as(receive->from, send->from, sender);
}

bool has_been_received(const struct deed *send)
{
    const struct run *run = send->from->run;

    for (const struct deed *deed = run->deeds; deed < run->deeds + run->deed_count; deed++) {
        const struct weft_completion *got = &deed->completion;

        if (deed->request.kind == WEFT_RECV && deed->completions && has_message(got) &&
            deed->lane != MANY_IN_ONE_BUFFER && shares_lane(send, deed, got->peer) &&
            carries(got, deed->received, deed->length, send))
            return true;
    }
    return send->part.context;
}

/* Taken in the order they were posted, receives get a sender's messages in the order they were
 * sent. Only those of a peer that was lost may have gaps. */
static void check_receive(struct run *run, const struct deed *receive)
{
    const struct weft_completion *got = &receive->completion, *peeked = &receive->peeked;

    require_of(receive,
               is_untouched(receive->received + got->length, receive->length - got->length),
               "it wrote past its message");
    if (receive->request.message)
        require_of(receive,
                   got->peer == peeked->peer && got->tag == peeked->tag &&
                       got->data == peeked->data && got->full_length == peeked->full_length,
                   "it did not get the message that it claimed");
    for (struct deed *send = run->deeds; send < run->deeds + run->deed_count; send++) {
        if (send->matched || !shares_lane(send, receive, got->peer))
            continue;
        send->matched = true;
        if (carries(got, receive->received, receive->length, send))
            return;
        require(involves_victim(run, send), "#%u should have got message #%u", receive->number,
                send->number);
    }
    require_of(receive, false, "it got a message that nobody sent");
}

void on_part(struct actor *actor, const struct weft_completion *part)
{
    const struct deed *buffer = part->context;
    struct run *run = actor->run;

    require(buffer->from == actor && (part->tag & INDEX_MASK) < run->deed_count);
    require_of(buffer, !buffer->completions, "it ended before one of its messages");

    struct deed *send = &run->deeds[part->tag & INDEX_MASK];

    require_of(send, !send->matched, "it arrived twice");
    require_of(send, has_message(part) || involves_victim(run, send), part->error);
    send->matched = true;
    send->part = *part;
}

static size_t offset_of_part(const struct deed *send)
{
    const struct deed *buffer = send->part.context;

    return (uintptr_t)send->part.buffer - (uintptr_t)buffer->iov[0].iov_base;
}

static uint64_t place_of_part(const struct deed *send)
{
    const struct deed *buffer = send->part.context;

    return (uint64_t)buffer->number << 32 | offset_of_part(send);
}

/* Parts complete in any order, but lie in the order they were sent. */
static void check_part(struct run *run, const struct deed *send)
{
    const struct deed *buffer = send->part.context;
    size_t offset = offset_of_part(send);

    require_of(send, shares_lane(send, buffer, send->part.peer), "it went to the wrong buffer");
    require_of(send, offset <= buffer->length, "it lies outside its buffer");
    require_of(send, carries(&send->part, buffer->received + offset, buffer->length - offset, send),
               "it arrived changed");
    require_of(send, !offset || send->part.status == WEFT_OK, "it was put where it did not fit");
    for (const struct deed *earlier = run->deeds; earlier < send; earlier++)
        if (earlier->part.context && earlier->from == send->from && earlier->to == send->to)
            require(place_of_part(earlier) + earlier->part.length <= place_of_part(send),
                    "#%u has overtaken #%u", send->number, earlier->number);
}

void check_messages(struct run *run)
{
    for (struct deed *deed = run->deeds; deed < run->deeds + run->deed_count; deed++) {
        if (deed->part.context && has_message(&deed->part))
            check_part(run, deed);
        else if (deed->request.kind == WEFT_RECV && deed->lane != MANY_IN_ONE_BUFFER &&
                 has_message(&deed->completion))
            check_receive(run, deed);
        require_of(deed, !deed->canceled || deed->completion.status == WEFT_ERR_CANCELED,
                   "it was canceled, and yet it succeeded");
    }
    for (struct deed *send = run->deeds; send < run->deeds + run->deed_count; send++) {
        if (send->request.kind == WEFT_SEND && !involves_victim(run, send))
            require_of(send, send->matched, "it never arrived");
    }
}
