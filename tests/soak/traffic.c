/* A worker's messages and one-sided operations, and the checks on how each of them ends. */
#include "worker.h"
#include <err.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define RECEIVES 8
#define LARGEST (600 << 10)
/* Of the region. A worker's lives take turns in its share, so a dead one's last write is harmless.
 */
#define LANES (16 * WORKERS)
#define LANE_SIZE (96 << 10)
#define MAX_BLOCKS 24
#define PATIENCE_MS 60000

static struct task receives[RECEIVES];
static unsigned oldest_receive, own_lane;

static uint64_t word_at(size_t offset, uint64_t seed)
{
    return (offset + 1) * 0x9e3779b97f4a7c15U ^ seed * 0xc2b2ae3d27d4eb4fU;
}

/* Buffers have room for the whole of the last word. */
static void fill(uint8_t *bytes, size_t length, uint64_t seed)
{
    for (size_t i = 0; i < length; i += 8)
        memcpy(bytes + i, &(uint64_t){word_at(i, seed)}, 8);
}

static void verify(const uint8_t *bytes, size_t length, uint64_t seed, const char *what)
{
    size_t i = 0;

    for (uint64_t word; i + 8 <= length; i += 8) {
        memcpy(&word, bytes + i, 8);
        if (word != word_at(i, seed))
            break;
    }
    if (i + 8 <= length || memcmp(bytes + i, &(uint64_t){word_at(i, seed)}, length - i) != 0)
        errx(1, "life %u: %s %#" PRIx64 " is wrong at byte %zu of %zu", worker.life, what, seed, i,
             length);
}

/* Spread evenly over the powers of two. */
static size_t random_size(size_t largest)
{
    return (size_t)random() % ((largest >> random() % 16) + 1);
}

static bool may_lose_messages(uint64_t life)
{
    return life != worker.life && (worker.self->reckless || worker.board->lives[life].reckless);
}

static void require_true_error(uint64_t life, int status, const char *text)
{
    const struct life *lives = worker.board->lives;

    if (life >= MAX_LIVES ||
        !(lives[life].doomed || lives[life].finished || may_lose_messages(life)) ||
        (status != WEFT_ERR_PEER_LOST && status != WEFT_ERR_NO_HANDSHAKE &&
         status != WEFT_ERR_UNREACHABLE && status != WEFT_ERR_CANCELED))
        errx(1, "life %u, about life %" PRIu64 ": %s: %s", worker.life, life,
             weft_status_name(status), text);
    worker.board->expected_errors++;
}

void on_completion(void *arg, const struct weft_completion *done)
{
    struct task *task = done->context;

    /* A message names its sender in the tag, and an inserted peer has its life as context. */
    if (done->status)
        require_true_error(done->kind == WEFT_RECV ? done->tag : (uintptr_t)done->peer_context,
                           done->status, done->error);
    if (done->kind == WEFT_EVENT)
        return;
    if (!task->busy)
        errx(1, "life %u: an operation completed twice", worker.life);
    task->busy = false;
    task->done = *done;
    if (done->kind == WEFT_RECV && !done->status)
        look_at_rails();
}

static bool is_free(const struct task *task)
{
    if (task->busy && clock_ms() - task->started_ms > PATIENCE_MS)
        errx(1, "life %u: an operation hangs", worker.life);
    return !task->busy;
}

static struct task *begin(struct task *task)
{
    task->busy = true;
    task->started_ms = clock_ms();
    task->done.status = WEFT_OK;
    return task;
}

static bool was_accepted(struct contact *contact, struct task *task, int status)
{
    task->busy &= !status;
    if (status && status != WEFT_ERR_AGAIN) {
        require_true_error(contact->life, status, weft_last_error());
        if (!worker.board->lives[contact->life].doomed)
            insert(contact);
    }
    return !status;
}

/* ---- Messages ---- */

static void post_receive(struct task *task)
{
    check(weft_recv(worker.ep, WEFT_ANY_PEER, task->bytes, LARGEST, 0, UINT64_MAX, WEFT_TAGGED,
                    begin(task)));
}

/* Receives match in the order they were posted, so in that order each sender counts up. */
void take_messages(void)
{
    for (struct task *task; !(task = &receives[oldest_receive % RECEIVES])->busy;
         oldest_receive++) {
        const struct weft_completion *done = &task->done;
        uint64_t expected = worker.received[done->tag];
        bool may_skip = may_lose_messages(done->tag);

        if (done->data < expected || (done->data > expected && !may_skip))
            errx(1, "life %u: message %" PRIu64 " of life %" PRIu64 " came in place of %" PRIu64,
                 worker.life, done->data, done->tag, expected);
        worker.received[done->tag] = done->data + 1;
        if (!done->status) {
            verify(task->bytes, done->length, done->tag << 32 | done->data, "message");
            worker.board->messages++;
            worker.board->bytes += done->length;
        }
        post_receive(task);
    }
}

static bool send_message(struct contact *contact, struct task *task, size_t length, uint32_t flags)
{
    fill(task->bytes, length, (uint64_t)worker.life << 32 | contact->sent);

    bool accepted =
        was_accepted(contact, task,
                     weft_send(worker.ep, contact->peer, task->bytes, length, worker.life,
                               contact->sent, WEFT_TAGGED | WEFT_DATA | flags, begin(task)));

    task->busy &= !(flags & WEFT_INJECT);
    contact->sent += accepted;
    return accepted;
}

static void send_any_message(struct contact *contact, struct task *task)
{
    static const uint32_t kinds[16] = {
        WEFT_DELIVERY, WEFT_HANDOVER, WEFT_ARRIVAL, WEFT_MORE,
        WEFT_FENCE,    WEFT_COPY,     WEFT_INJECT,  WEFT_INJECT | WEFT_NOW};
    uint32_t flags = kinds[(size_t)random() % COUNT(kinds)];

    send_message(contact, task,
                 random_size(flags & (WEFT_COPY | WEFT_INJECT) ? WEFT_MAX_INJECT : LARGEST), flags);
}

/* ---- One-sided operations ---- */

static int post_in_blocks(struct contact *contact, uint32_t kind, struct weft_remote remote)
{
    struct weft_block blocks[MAX_BLOCKS];
    size_t count = 0;

    for (uint64_t end = remote.length; end; count++) {
        uint64_t length = count + 1 < MAX_BLOCKS ? 1 + random_size(end - 1) : end;

        end -= length;
        blocks[count] = (struct weft_block){end, end, length};
    }
    return weft_post_batch(worker.ep,
                           &(struct weft_batch){sizeof(struct weft_batch), kind, 0, contact->peer,
                                                begin(&contact->access), contact->access.bytes,
                                                remote.length, remote, blocks, count});
}

static int post_whole(struct contact *contact, uint32_t kind, struct weft_remote remote)
{
    static const uint64_t one = 1;
    struct task *task = &contact->access;
    struct iovec local = {kind == WEFT_ATOMIC ? (void *)&one : task->bytes, remote.length};

    return weft_post(worker.ep,
                     &(struct weft_request){.size = sizeof(struct weft_request),
                                            .kind = kind,
                                            .flags = kind == WEFT_WRITE ? WEFT_DELIVERY : 0,
                                            .peer = contact->peer,
                                            .context = begin(task),
                                            .iov = &local,
                                            .iov_count = 1,
                                            .remote = &remote,
                                            .remote_count = 1,
                                            .datatype = WEFT_UINT64,
                                            .atomic_op = WEFT_ATOMIC_SUM,
                                            .result = kind == WEFT_ATOMIC ? task->bytes : NULL});
}

static void check_access(struct contact *contact)
{
    struct task *task = &contact->access;
    uint64_t previous;

    contact->unsure |= task->done.status != WEFT_OK;
    if (contact->unsure || !task->started_ms)
        return;
    if (task->done.kind == WEFT_READ)
        verify(task->bytes, contact->written, contact->accesses - 2, "read");
    if (task->done.kind == WEFT_ATOMIC) {
        memcpy(&previous, task->bytes, 8);
        if (contact->accesses > 3 && previous != contact->counter + 1)
            errx(1, "life %u: an increment was lost or doubled", worker.life);
        contact->counter = previous;
    }
    worker.board->one_sided++;
}

static void access_memory(struct contact *contact)
{
    static const uint32_t kinds[] = {WEFT_WRITE, WEFT_READ, WEFT_ATOMIC};
    const struct life *target = &worker.board->lives[contact->life];
    struct task *task = &contact->access;
    uint64_t lane = target->region_start + own_lane * LANE_SIZE;
    uint32_t kind = kinds[contact->accesses % COUNT(kinds)];

    check_access(contact);
    if (kind == WEFT_WRITE) {
        contact->written = random_size(LANE_SIZE - 8);
        fill(task->bytes, contact->written, contact->accesses);
    } else if (kind == WEFT_READ) {
        memset(task->bytes, 0, contact->written);
    }

    struct weft_remote counter = {lane, 8, target->region_key};
    struct weft_remote bytes = {lane + 8, contact->written, target->region_key};
    int status = kind == WEFT_ATOMIC            ? post_whole(contact, kind, counter)
                 : bytes.length && random() % 2 ? post_in_blocks(contact, kind, bytes)
                                                : post_whole(contact, kind, bytes);

    if (was_accepted(contact, task, status))
        contact->accesses++;
    else
        task->started_ms = 0;
}

/* ---- Both ---- */

void keep_busy(struct contact *contact)
{
    /* Otherwise the sends would use up a tiny limit on operations. */
    if (is_free(&contact->access))
        access_memory(contact);
    for (unsigned i = 0; i < SENDS; i++) {
        if (is_free(&contact->sends[i]))
            send_any_message(contact, &contact->sends[i]);
    }
}

bool is_idle(struct contact *contact)
{
    bool idle = is_free(&contact->access);

    for (unsigned i = 0; i < SENDS; i++)
        idle &= is_free(&contact->sends[i]);
    return idle;
}

/* However many sessions have ended, a message must get through in the end. */
bool wind_down(struct contact *contact)
{
    struct task *task = &contact->sends[0];

    if (!is_idle(contact))
        return false;
    if (contact->sent_last_word && !task->done.status)
        return true;
    contact->sent_last_word = send_message(contact, task, 8, WEFT_DELIVERY);
    return false;
}

void traffic_start(unsigned lane)
{
    static _Alignas(8) uint8_t lanes[LANES * LANE_SIZE],
        buffers[RECEIVES + WORKERS * (SENDS + 1)][LARGEST];
    struct weft_region *region;
    unsigned next_buffer = 0;

    own_lane = lane % LANES;
    /* Touched now, so that later growth is Weft's. */
    memset(lanes, 0, sizeof(lanes));
    memset(buffers, 0, sizeof(buffers));
    check(weft_region_open(worker.context, lanes, sizeof(lanes),
                           WEFT_REMOTE_READABLE | WEFT_REMOTE_WRITABLE, &region));
    worker.self->region_start = (uintptr_t)lanes;
    worker.self->region_key = weft_region_key(region);
    for (unsigned other = 0; other < WORKERS; other++) {
        worker.contacts[other].access.bytes = buffers[next_buffer++];
        for (unsigned i = 0; i < SENDS; i++)
            worker.contacts[other].sends[i].bytes = buffers[next_buffer++];
    }
    for (unsigned i = 0; i < RECEIVES; i++) {
        receives[i].bytes = buffers[next_buffer++];
        post_receive(&receives[i]);
    }
}
