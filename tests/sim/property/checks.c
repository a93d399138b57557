/* What must hold: at each completion, and at the end of a run. */
#include "model.h"
#include <string.h>

bool involves_victim(const struct run *run, const struct deed *deed)
{
    return run->victim && (deed->from == run->victim || deed->to == run->victim || !deed->to);
}

bool is_untouched(const uint8_t *bytes, size_t length)
{
    return !length || (bytes[0] == UNTOUCHED && memcmp(bytes, bytes + 1, length - 1) == 0);
}

static bool has_landed(const struct deed *write)
{
    return pattern_mismatch(write->target, write->length, write->number) == write->length;
}

/* ---- At each completion ---- */

/* The good writes that `from` posted to `to` (NULL: anyone) before deed `number` are in place. */
static void check_earlier_writes(const struct actor *from, const struct actor *to, unsigned number)
{
    for (unsigned i = 0; i < number; i++) {
        const struct deed *write = &from->run->deeds[i];

        if (write->request.kind == WEFT_WRITE && write->from == from && (!to || write->to == to) &&
            !write->flaw && !involves_victim(from->run, write))
            require(has_landed(write), "#%u has overtaken write #%u", number, i);
    }
}

static void hand_back_buffer(struct deed *deed)
{
    uint32_t kind = deed->request.kind;
    size_t at = 0;

    if (kind == WEFT_ATOMIC || deed->request.flags & WEFT_COPY)
        return;
    if (kind == WEFT_RECV || kind == WEFT_READ)
        deed->received = arena_take(deed->length);
    for (size_t i = 0; i < deed->request.iov_count; at += deed->iov[i++].iov_len) {
        if (deed->received)
            memcpy(deed->received + at, deed->iov[i].iov_base, deed->iov[i].iov_len);
        arena_retire(deed->iov[i].iov_base, deed->iov[i].iov_len);
    }
}

static bool follows_failed_write(const struct deed *read)
{
    const struct deed *write = &read->from->run->deeds[read->target_seed];

    return write != read && involves_victim(read->from->run, write) && !has_landed(write);
}

static void check_success(const struct deed *deed)
{
    const struct weft_request *request = &deed->request;
    bool was_answered = request->kind == WEFT_READ || request->result ||
                        request->flags & (WEFT_DELIVERY | WEFT_ARRIVAL);

    require_of(deed, !deed->flaw || !was_answered, "a bad request succeeded");
    if (request->kind == WEFT_RECV || deed->flaw)
        return;
    require_of(deed, deed->completion.length == deed->length, "its length is wrong");
    if (request->kind == WEFT_WRITE && was_answered)
        require_of(deed, has_landed(deed), "it completed before its delivery");
    if (request->kind == WEFT_READ && !follows_failed_write(deed))
        require_of(
            deed, pattern_mismatch(deed->received, deed->length, deed->target_seed) == deed->length,
            "it read the wrong bytes");
    if (request->result)
        require_of(deed, deed->result == deed->expected_result, "it fetched the wrong value");
    if (request->kind == WEFT_FLUSH)
        check_earlier_writes(deed->from, deed->to, deed->number);
    else if (deed->fenced)
        check_earlier_writes(deed->from, deed->to, deed->fence_number);
}

/* A flush shares the fate of what it waited for. */
static bool may_be_refused(const struct deed *deed)
{
    if (deed->request.kind != WEFT_FLUSH)
        return deed->flaw;
    for (const struct deed *earlier = deed->from->run->deeds; earlier < deed; earlier++)
        if (earlier->flaw && earlier->from == deed->from && (!deed->to || earlier->to == deed->to))
            return true;
    return false;
}

static void on_deed(struct actor *actor, const struct weft_completion *completion)
{
    struct deed *deed = completion->context;
    int status = completion->status;

    require(deed && deed->from == actor && completion->kind == deed->request.kind);
    require_of(deed, !(deed->request.flags & WEFT_INJECT), "an inject completed");
    require_of(deed, ++deed->completions == 1, "it completed twice");
    deed->completion = *completion;
    hand_back_buffer(deed);
    if (status == WEFT_OK)
        check_success(deed);
    else if (deed->canceled)
        require_of(deed, status == WEFT_ERR_CANCELED, completion->error);
    else if (!involves_victim(actor->run, deed) && status != WEFT_ERR_TRUNCATED)
        require_of(deed, may_be_refused(deed) && status == WEFT_ERR_ACCESS, completion->error);
}

static void on_remote_write(struct actor *actor, const struct weft_completion *completion)
{
    struct run *run = actor->run;

    if (completion->status != WEFT_OK) {
        require(completion->status == WEFT_ERR_ACCESS || run->victim, "%s", completion->error);
        actor->refused_writes++;
        return;
    }
    require((uint32_t)completion->data < run->deed_count);

    struct deed *write = &run->deeds[(uint32_t)completion->data];

    require(write->request.kind == WEFT_WRITE && write->request.flags & WEFT_DATA);
    require_of(write, write->to == actor && !write->flaw, "it was reported where it did not land");
    require_of(write, completion->data == write->request.data, "its data is wrong");
    require_of(write, completion->length == write->length, "its length at the target is wrong");
    require_of(write, has_landed(write), "its data overtook its bytes");
    require_of(write, ++write->remote_completions == 1, "it was reported twice");
}

static void on_event(struct actor *actor, const struct weft_completion *event)
{
    const struct actor *victim = actor->run->victim;

    if (event->status == WEFT_ERR_ACCESS)
        actor->rejection_events++;
    else
        require(victim && (actor == victim || actor_knows_as(actor, victim, event->peer)), "%s",
                event->error);
}

void on_completion(void *arg, const struct weft_completion *completion)
{
    struct actor *actor = arg;
    struct run *run = actor->run;
    const struct deed *deed = completion->context;

    if (run->verbose)
        fprintf(stderr, "%td completes #%d, kind %u: %s\n", actor - run->actors,
                deed ? (int)deed->number : -1, completion->kind,
                completion->error ? completion->error : "ok");
    digest(&run->results, (deed ? deed->number : 0) ^ (uint64_t)completion->status << 32);
    digest(&run->results, completion->flags ^ completion->length << 32);
    digest(&run->results, completion->full_length ^ completion->peer);
    require(!completion->error == (completion->status == WEFT_OK));
    if (completion->kind == WEFT_EVENT)
        on_event(actor, completion);
    else if (completion->kind == WEFT_REMOTE_WRITE)
        on_remote_write(actor, completion);
    else if (completion->flags & WEFT_PART)
        on_part(actor, completion);
    else
        on_deed(actor, completion);
}

/* ---- When a sender stops calling ---- */

/* A send or write that has completed arrives, and so does one that WEFT_NOW has let through. */
void note_promises(struct actor *sender)
{
    struct run *run = sender->run;

    for (struct deed *deed = run->deeds; deed < run->deeds + run->deed_count; deed++)
        deed->promised = deed->from == sender && deed->to != sender && !deed->flaw &&
                         deed->request.kind <= WEFT_WRITE &&
                         (deed->completions || (deed->request.flags & WEFT_NOW));
}

bool promises_are_kept(struct run *run, unsigned *broken)
{
    for (struct deed *deed = run->deeds; deed < run->deeds + run->deed_count; deed++) {
        *broken = deed->number;
        if (deed->promised &&
            !(deed->request.kind == WEFT_SEND ? has_been_received(deed) : has_landed(deed)))
            return false;
        deed->promised = false;
    }
    return true;
}

/* ---- At the end ---- */

static void check_deed(struct run *run, const struct deed *deed)
{
    const struct weft_request *request = &deed->request;

    require_of(deed, deed->completions == !(request->flags & WEFT_INJECT), "it never completed");
    if (request->kind != WEFT_WRITE)
        return;
    require_of(deed, is_untouched(deed->target + deed->length, 1), "it wrote past its end");
    if (deed->flaw)
        require_of(deed, is_untouched(deed->target, deed->length), "a bad write changed memory");
    else if (!involves_victim(run, deed))
        require_of(deed,
                   has_landed(deed) && deed->remote_completions == !!(request->flags & WEFT_DATA),
                   "it did not arrive");
}

/* A bad request is reported once to its initiator, and to its target only if it had data. */
static void check_rejections(const struct run *run, const struct actor *actor)
{
    unsigned unreported = 0, with_data = 0;

    for (const struct deed *deed = run->deeds; deed < run->deeds + run->deed_count; deed++) {
        unreported += deed->flaw && deed->from == actor && deed->completion.status == WEFT_OK;
        with_data += deed->flaw && deed->to == actor && deed->request.flags & WEFT_DATA;
    }
    require_eq(actor->rejection_events, unreported);
    require_eq(actor->refused_writes, with_data);
}

void check_outcome(struct run *run)
{
    for (unsigned i = 0; i < run->deed_count; i++)
        check_deed(run, &run->deeds[i]);
    check_messages(run);
    for (const struct actor *actor = run->actors; actor < run->actors + run->actor_count; actor++) {
        for (unsigned i = 0; i < run->actor_count; i++)
            if (actor != run->victim && &run->actors[i] != run->victim)
                require_eq(actor->cells[i], actor->expected_cells[i]);
        if (!run->victim) {
            require_eq(actor->cells[MAX_ACTORS], actor->expected_cells[MAX_ACTORS]);
            check_rejections(run, actor);
        }
    }
    arena_require_undisturbed();
}

void check_quiet_actors(struct run *run)
{
    for (struct actor *actor = run->actors; actor < run->actors + run->actor_count; actor++) {
        if (actor == run->victim)
            continue;

        const struct weft_stats *stats = weft_ep_stats(actor->ep);

        require_eq(stats->operations, 0);
        require_eq(stats->posted_receives, 0);
        require_eq(stats->waiting_messages, 0);
        require_eq(stats->waiting_bytes, 0);
        require(stats->failed_peers <= (run->victim != NULL));
    }
}
