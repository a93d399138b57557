/* One operation, seen from both ends. It is judged inside the sink, at the moment that Weft makes
 * its claim, and its source is overwritten there, as an application would be free to do. */
#include "conform.h"
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#define UNTOUCHED 0
#define SPENT 0xee /* fills a source that is the application's again */
#define SLACK 64   /* bytes behind each buffer, which must stay untouched */

static const char *const kind_names[] = {"message", "write", "read", "atomic"};

void fill_bytes(uint8_t *bytes, size_t length, uint64_t seed)
{
    const size_t run = seed % 2 ? 8 : 128;

    for (size_t at = 0; at < length; at += 8) {
        uint64_t word = (at / run + 1) * 0x9e3779b97f4a7c15u + seed * 0xd1342543de82ef95u;

        word = (word ^ word >> 31) * 0x9e3779b97f4a7c15u | 0x0101010101010101u;
        memcpy(bytes + at, &word, MIN(8, length - at));
    }
}

size_t random_length(struct trial *trial)
{
    return random_below(trial, (uint64_t)4 << random_below(trial, 19));
}

size_t length_near(const struct route *route, size_t wish)
{
    return MIN(MAX(MIN(wish, route->largest ? route->largest : wish), route->smallest), 64 << 20);
}

/* Pages of its own, so that they can be taken away. */
static uint8_t *buffer_new(struct job *job)
{
    void *buffer =
        mmap(NULL, job->length + SLACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (buffer == MAP_FAILED)
        broken(job->rig->trial, "no memory for a buffer of %zu bytes", job->length);
    return buffer;
}

struct job *job_new(struct rig *rig, uint32_t kind, size_t length)
{
    struct job *job = malloc(sizeof(*job));

    if (!job)
        broken(rig->trial, "out of memory");
    if (kind == WEFT_ATOMIC)
        length = 1 + length % WEFT_MAX_ATOMIC;
    *job = (struct job){.from = &rig->a,
                        .to = &rig->b,
                        .kind = kind,
                        .flags = kind == WEFT_WRITE || kind == WEFT_ATOMIC ? WEFT_DELIVERY : 0,
                        .length = length,
                        .room = length,
                        .pieces = 1,
                        .rig = rig,
                        .next = rig->jobs,
                        .serial = rig->jobs ? rig->jobs->serial + 1 : 1,
                        .initiator.job = job,
                        .responder.job = job};
    rig->jobs = job;
    job->source = buffer_new(job);
    job->target = buffer_new(job);
    job->expected = buffer_new(job);
    fill_bytes(job->expected, length, random_below(rig->trial, UINT32_MAX));
    memcpy(job->source, job->expected, length);
    return job;
}

struct job *job_random(struct rig *rig, size_t length)
{
    struct trial *trial = rig->trial;
    struct job *job = job_new(rig, trial->route->kind, length);

    if (job->kind == WEFT_SEND) {
        job->flags = random_below(trial, 2 * WEFT_DELIVERY);
        job->tag = job->flags & WEFT_TAGGED ? random_below(trial, UINT64_MAX) : 0;
    } else if (job->kind == WEFT_WRITE && random_below(trial, 2)) {
        job->flags = WEFT_DATA;
    }
    if (job->kind != WEFT_ATOMIC && random_below(trial, 3) == 0)
        job->pieces = 2 + random_below(trial, WEFT_MAX_REMOTE - 1);
    return job;
}

struct job *job_near(struct rig *rig, size_t wish)
{
    return job_random(rig, length_near(rig->trial->route, wish));
}

static struct weft_block block_of(const struct job *job, size_t index)
{
    size_t length = job->length / job->block_count;

    return (struct weft_block){index * length, job->length - (index + 1) * length, length};
}

struct job *job_batch(struct rig *rig, size_t block_count, size_t block_length)
{
    struct job *job = job_new(rig, rig->trial->route->kind, block_count * block_length);

    job->block_count = block_count;
    for (size_t i = 0; i < block_count; i++) {
        struct weft_block block = block_of(job, i);

        memcpy(job->expected + block.remote, job->source + block.local, block.length);
    }
    return job;
}

struct job *job_reverse(struct job *job)
{
    struct side *from = job->from;

    job->from = job->to;
    job->to = from;
    return job;
}

/* ---- Posting ---- */

static void announce(const struct job *job)
{
    doing(job->rig->trial, "carrying a%s %s of %zu bytes%s%s%s%s",
          job->kind == WEFT_ATOMIC ? "n" : "", kind_names[job->kind], job->length,
          job->flags & WEFT_TAGGED ? ", tagged" : "", job->flags & WEFT_DATA ? ", with data" : "",
          job->flags & WEFT_DELIVERY ? ", with WEFT_DELIVERY" : "",
          job->block_count  ? ", as a batch"
          : job->pieces > 1 ? ", in a vector"
                            : "");
}

struct posting {
    struct weft_ep *ep;
    struct weft_request request;
    int *status;
};

static bool is_posted(const void *arg)
{
    const struct posting *posting = arg;

    return (*posting->status = weft_post(posting->ep, &posting->request)) != WEFT_ERR_AGAIN;
}

static void post(struct ending *ending, struct weft_request request, uint8_t *buffer, size_t length)
{
    struct job *job = ending->job;
    const struct side *side = ending == &job->initiator ? job->from : job->to;
    const struct side *other = ending == &job->initiator ? job->to : job->from;
    struct iovec iov[WEFT_MAX_REMOTE];
    int status;

    for (size_t i = 0, at = 0; i < job->pieces; at += iov[i++].iov_len)
        iov[i] = (struct iovec){buffer + at, i + 1 < job->pieces ? length / 4 : length - at};
    request.size = sizeof(request);
    request.peer = side->peers[other->role];
    request.context = ending;
    request.tag = job->tag;
    request.iov = iov;
    request.iov_count = job->pieces;
    announce(job);
    ending->awaited = true;
    rig_wait(job->rig, is_posted, &(struct posting){side->ep, request, &status},
             "an operation was refused with WEFT_ERR_AGAIN for ever");
    if (status < 0 && job->rig->turbulent)
        *ending = (struct ending){.job = job, .status = status};
    else
        must(job->rig->trial, status, "posting");
}

static void post_batch(struct job *job, uint8_t *buffer, struct weft_remote remote)
{
    struct weft_block *blocks = calloc(job->block_count, sizeof(*blocks));

    if (!blocks)
        broken(job->rig->trial, "out of memory");
    for (size_t i = 0; i < job->block_count; i++)
        blocks[i] = block_of(job, i);
    announce(job);
    job->initiator.awaited = true;
    must(
        job->rig->trial,
        weft_post_batch(job->from->ep, &(struct weft_batch){.size = sizeof(struct weft_batch),
                                                            .kind = job->kind,
                                                            .peer = job->from->peers[job->to->role],
                                                            .context = &job->initiator,
                                                            .buffer = buffer,
                                                            .length = job->length,
                                                            .remote = remote,
                                                            .blocks = blocks,
                                                            .block_count = job->block_count}),
        "posting a batch");
    free(blocks);
}

void job_receive(struct job *job)
{
    if (job->kind == WEFT_SEND)
        post(&job->responder,
             (struct weft_request){.kind = WEFT_RECV, .flags = job->flags & WEFT_TAGGED},
             job->target, job->room);
}

void job_start_both_ends(struct job *job)
{
    job_receive(job);
    job_start(job);
}

void job_start(struct job *job)
{
    struct rig *rig = job->rig;
    const bool reading = job->kind == WEFT_READ;
    uint8_t *far = reading ? job->source : job->target;
    struct weft_remote remote = {(uintptr_t)far, job->length};
    /* Adding bytes to zeros makes an atomic look like a write. */
    struct weft_request request = {
        .kind = job->kind, .flags = job->flags, .data = job->serial, .datatype = WEFT_UINT8};

    if (job->kind != WEFT_SEND) {
        must(rig->trial,
             weft_region_open(job->to->context, far, MAX(job->length, 1),
                              WEFT_REMOTE_READABLE | WEFT_REMOTE_WRITABLE, &job->region),
             "opening a region");
        remote.key = weft_region_key(job->region) ^ job->key_flaw;
        request.remote = &remote;
        request.remote_count = 1;
        request.atomic_op = WEFT_ATOMIC_SUM;
    }
    if (job->block_count)
        post_batch(job, reading ? job->target : job->source, remote);
    else
        post(&job->initiator, request, reading ? job->target : job->source, job->length);
}

bool job_start_now(struct job *job)
{
    job->flags &= WEFT_TAGGED | WEFT_DATA;
    announce(job);

    int status = weft_send(job->from->ep, job->from->peers[job->to->role], job->source, job->length,
                           job->tag, job->serial, job->flags | WEFT_INJECT | WEFT_NOW, NULL);

    if (status == WEFT_ERR_AGAIN)
        return false;
    must(job->rig->trial, status, "posting with WEFT_NOW");
    memset(job->source, SPENT, job->length);
    return true;
}

/* ---- Judging ---- */

static void check_bytes(const struct job *job, size_t length, const char *when)
{
    struct trial *trial = job->rig->trial;

    if (memcmp(job->target, job->expected, length) != 0) {
        size_t at = 0;

        while (job->target[at] == job->expected[at])
            at++;
        broken(trial, "byte %zu %s %s", at,
               job->target[at] == UNTOUCHED ? "had not arrived" : "was wrong", when);
    }
    for (size_t at = length; at < job->length + SLACK; at++)
        if (job->target[at] != UNTOUCHED)
            broken(trial, "byte %zu was written, though only %zu were due", at, length);
}

static void check_arrival(const struct job *job, const struct weft_completion *completion)
{
    struct trial *trial = job->rig->trial;

    if (job->kind == WEFT_SEND && completion->full_length != job->length)
        broken(trial, "its receive got a message of %zu bytes", (size_t)completion->full_length);
    if (completion->length != job->room)
        broken(trial, "the completion has a length of %zu", (size_t)completion->length);
    if (job->kind == WEFT_SEND && completion->tag != job->tag)
        broken(trial, "the tag was changed");
    if ((completion->flags ^ job->flags) & WEFT_DATA ||
        (job->flags & WEFT_DATA && completion->data != job->serial))
        broken(trial, "the completion data was lost or changed");
    check_bytes(job, job->room, "when the target was told");
}

static void judge(struct ending *ending, const struct weft_completion *completion)
{
    struct job *job = ending->job;
    const struct rig *rig = job->rig;
    const bool is_initiator = ending == &job->initiator;
    const int due = is_initiator == (job->kind != WEFT_SEND) ? job->status : WEFT_OK;

    if (completion->status != due && !(rig->turbulent && completion->status < 0))
        broken(rig->trial, "%s ended with %s, not %s%s%s", is_initiator ? "it" : "its receive",
               weft_status_name(completion->status), weft_status_name(due),
               completion->error ? ": " : "", completion->error ? completion->error : "");
    if (completion->status == WEFT_ERR_ACCESS && job->key_flaw)
        check_bytes(job, 0, "");
    if (completion->status != due || (due != WEFT_OK && due != WEFT_ERR_TRUNCATED))
        return;
    if (!is_initiator)
        check_arrival(job, completion);
    else if ((job->flags & WEFT_DELIVERY || job->kind == WEFT_READ) && job->to->ep)
        check_bytes(job, job->room, "when the initiator was told that all had");
}

static struct ending *written_to(struct rig *rig, const struct weft_completion *completion)
{
    for (struct job *job = rig->jobs; job; job = job->next)
        if (job->serial == completion->data && job->kind == WEFT_WRITE)
            return &job->responder;
    broken(rig->trial, "a write arrived with data that nobody sent");
}

void job_sink(void *arg, const struct weft_completion *completion)
{
    struct rig *rig = arg;
    const bool is_write = completion->kind == WEFT_REMOTE_WRITE;

    if (completion->kind == WEFT_EVENT && !rig->turbulent)
        broken(rig->trial, "an endpoint reported: %s", completion->error);
    rig->alarms += completion->kind == WEFT_EVENT;
    if (completion->kind == WEFT_EVENT || (is_write && (rig->corrupt || completion->status < 0)))
        return;

    struct ending *ending = is_write ? written_to(rig, completion) : completion->context;
    struct job *job = ending->job;

    announce(job);
    if (ending->ended)
        broken(rig->trial, "it completed twice");
    ending->ended = true;
    ending->status = completion->status;
    if (!rig->corrupt)
        judge(ending, completion);
    if (ending == &job->initiator && job->kind != WEFT_READ && completion->status == WEFT_OK)
        memset(job->source, SPENT, job->length);
}

static bool has_ended(const void *arg)
{
    const struct ending *ending = arg;

    return ending->ended || !ending->awaited;
}

void job_wait_initiator(struct job *job)
{
    announce(job);
    rig_wait(job->rig, has_ended, &job->initiator, "it never completed");
}

void job_wait_responder(struct job *job, const char *complaint)
{
    announce(job);
    rig_wait(job->rig, has_ended, &job->responder, complaint);
}

void job_wait(struct job *job)
{
    job_wait_initiator(job);
    job->responder.awaited |=
        job->kind == WEFT_WRITE && job->flags & WEFT_DATA && !job->rig->turbulent;
    job_wait_responder(job, "it never completed at the target");
}

void jobs_wait(struct rig *rig)
{
    for (struct job *job = rig->jobs; job; job = job->next)
        job_wait(job);
}

void job_run(struct job *job)
{
    const bool expected = random_below(job->rig->trial, 2);

    if (expected)
        job_receive(job);
    job_start(job);
    if (!expected) {
        rig_pump(job->rig, 30);
        job_receive(job);
    }
    job_wait(job);
}

/* ---- Afterwards ---- */

void jobs_check_once(struct rig *rig)
{
    struct weft_completion found;

    rig_pump(rig, 200);
    for (const struct job *job = rig->jobs; job; job = job->next) {
        announce(job);
        check_bytes(job, job->room, "some time after it had completed");
        if (weft_peek(job->to->ep, WEFT_ANY_PEER, job->tag, 0, job->flags & WEFT_TAGGED, &found,
                      sizeof(found), NULL) == WEFT_OK)
            broken(rig->trial, "a message arrived twice");
    }
}

void jobs_forbid(struct rig *rig, const struct side *side)
{
    for (const struct job *job = rig->jobs; job; job = job->next) {
        const bool has_source = (side == job->from) != (job->kind == WEFT_READ);

        mprotect(has_source ? job->source : job->target, job->length + SLACK, PROT_NONE);
    }
}

void jobs_free(struct rig *rig)
{
    for (struct job *job; (job = rig->jobs); free(job)) {
        rig->jobs = job->next;
        announce(job);
        if (!has_ended(&job->initiator) || !has_ended(&job->responder))
            broken(rig->trial, "it had not completed when its endpoint closed");
        munmap(job->source, job->length + SLACK);
        munmap(job->target, job->length + SLACK);
        munmap(job->expected, job->length + SLACK);
    }
}
