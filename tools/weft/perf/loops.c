#include "loops.h"
#include "pattern.h"
#include <inttypes.h>
#include <string.h>

#define TAG 0x77656674
#define MAX_INJECTED 256 /* a tiny message needs no completion to free its buffer */

/* A ping-pong's two flags in lane->busy. */
enum {
    OUTBOUND,
    INBOUND
};

static bool has_blind_target(const struct job *job)
{
    return job->op != OP_SEND && !job_is_ping_pong(job);
}

/* ---- Waiting ---- */

static inline bool spin(struct lane *lane)
{
    weft_ep_progress(lane->ep);
    return !lane->status && (++lane->spins % 256 || lane_look_up(lane, 10 * MILLISECOND));
}

static inline bool await_slot(struct lane *lane, unsigned slot)
{
    while (lane->busy[slot])
        if (!spin(lane))
            return false;
    return !lane->status;
}

static inline bool await_arrivals(struct lane *lane, uint64_t count)
{
    while (lane->arrivals < count)
        if (!spin(lane))
            return false;
    return !lane->status;
}

bool loop_await_note(struct lane *lane)
{
    /* A target is still serving timed operations, so it can spare few system calls. */
    bool serving = !lane->drives && has_blind_target(&lane->job);

    for (unsigned spins = 0; !lane->control->arrived; spins++) {
        weft_ep_progress(lane->ep);
        if (lane->status)
            return false;
        if ((!serving || spins % 16 == 0) && !lane_look_up(lane, serving ? 100 * MICROSECOND : 0))
            return false;
    }
    return true;
}

/* ---- The bytes ---- */

static inline uint8_t *slot_buffer(const struct lane *lane, unsigned slot)
{
    return lane->buffer + slot * lane->stride;
}

static uint64_t message_number(const struct lane *lane, uint64_t index, bool from_driver)
{
    return 2 * (lane->job.first + index) + from_driver;
}

static inline void produce(struct lane *lane, uint8_t *bytes, uint64_t index)
{
    if (lane->job.content == CONTENT_VERIFIED)
        pattern_write(bytes, lane->job.size, message_number(lane, index, lane->drives));
    else if (lane->job.content == CONTENT_TOUCHED)
        memset(bytes, (int)index, lane->job.size);
}

static bool verify(struct lane *lane, const uint8_t *bytes, uint64_t index)
{
    uint64_t size = lane->job.size;
    uint64_t wrong = pattern_check(bytes, size, message_number(lane, index, !lane->drives));

    if (wrong < size)
        lane_fail(lane, WEFT_ERR_PROTOCOL,
                  "verification failed: byte %" PRIu64 " of %" PRIu64
                  " is wrong in operation %" PRIu64,
                  wrong, size, lane->job.first + index);
    return wrong == size;
}

static inline bool consume(struct lane *lane, const uint8_t *bytes, uint64_t index)
{
    if (lane->job.content == CONTENT_VERIFIED)
        return verify(lane, bytes, index);
    if (lane->job.content == CONTENT_TOUCHED)
        pattern_touch(bytes, lane->job.size);
    return true;
}

/* ---- Starting operations ---- */

/* Whether a call that returned `status` should be made again. */
static inline bool again(struct lane *lane, int status)
{
    if (status == WEFT_OK)
        return false;
    if (status == WEFT_ERR_AGAIN)
        return spin(lane);
    lane_check(lane, status);
    return false;
}

static inline void post_send(struct lane *lane, unsigned slot, uint32_t flags)
{
    lane->busy[slot] = !(flags & WEFT_INJECT);
    while (again(lane, weft_send(lane->ep, lane->peer, slot_buffer(lane, slot), lane->job.size, TAG,
                                 0, WEFT_TAGGED | flags, &lane->busy[slot])))
        ;
}

static inline void post_receive(struct lane *lane, unsigned slot, uint8_t *bytes)
{
    lane->busy[slot] = true;
    while (again(lane, weft_recv(lane->ep, lane->peer, bytes, lane->job.size, TAG, 0, WEFT_TAGGED,
                                 &lane->busy[slot])))
        ;
}

static void post(struct lane *lane, unsigned slot, struct weft_request *request)
{
    request->size = sizeof(*request);
    request->peer = lane->peer;
    request->context = &lane->busy[slot];
    lane->busy[slot] = true;
    while (again(lane, weft_post(lane->ep, request)))
        ;
}

/* An atomic swaps the slot's bytes with the target's, so one operation checks both directions. */
static void post_one_sided(struct lane *lane, unsigned slot, uint64_t index, uint32_t flags)
{
    const struct job *job = &lane->job;
    struct iovec local = {slot_buffer(lane, slot), job->size};
    struct weft_remote remote = {.address =
                                     lane->remote.address + lane->inbound + slot * lane->stride,
                                 .length = job->size,
                                 .key = lane->remote.key};
    struct weft_request request = {.kind = job_kind(job),
                                   .flags = flags,
                                   .iov = &local,
                                   .iov_count = 1,
                                   .remote = &remote,
                                   .remote_count = 1};

    if (job->op == OP_WRITE_DATA) {
        request.flags |= WEFT_DATA;
        request.data = (uint32_t)index;
    } else if (job->op == OP_ATOMIC) {
        request.datatype = job->size % sizeof(uint64_t) ? WEFT_UINT8 : WEFT_UINT64;
        request.atomic_op = WEFT_ATOMIC_WRITE;
        request.result = local.iov_base;
    }
    post(lane, slot, &request);
}

/* ---- Latency ---- */

static inline void sample(struct samples *samples, uint64_t *last_ns)
{
    if (!samples || samples->count == samples->room)
        return;
    uint64_t now = now_ns();

    if (*last_ns)
        samples->values[samples->count++] = (double)(now - *last_ns);
    *last_ns = now;
}

static inline bool speak(struct lane *lane, uint64_t index)
{
    if (!await_slot(lane, OUTBOUND))
        return false;
    produce(lane, lane->buffer, index);
    if (lane->job.op == OP_SEND)
        post_send(lane, OUTBOUND, lane->job.size <= MAX_INJECTED ? WEFT_INJECT : 0);
    else
        post_one_sided(lane, OUTBOUND, index, 0);
    return true;
}

static inline bool hear(struct lane *lane, uint64_t index)
{
    uint8_t *bytes = lane->buffer + lane->inbound;

    if (lane->job.op != OP_SEND)
        return await_arrivals(lane, index + 1) && consume(lane, bytes, index);
    post_receive(lane, INBOUND, bytes);
    return await_slot(lane, INBOUND) && consume(lane, bytes, index);
}

static bool ping(struct lane *lane, struct samples *samples)
{
    uint64_t last_ns = 0;

    for (uint64_t i = 0; i < lane->job.count; i++) {
        if (!speak(lane, i))
            return false;
        sample(samples, &last_ns); /* while the message travels, the clock is free to read */
        if (!hear(lane, i))
            return false;
    }
    return await_slot(lane, OUTBOUND);
}

static bool pong(struct lane *lane)
{
    for (uint64_t i = 0; i < lane->job.count; i++)
        if (!hear(lane, i) || !speak(lane, i))
            return false;
    return await_slot(lane, OUTBOUND);
}

static bool sends_bytes(const struct job *job)
{
    return job->op != OP_READ;
}

static bool fetches_bytes(const struct job *job)
{
    return job->op == OP_READ || job->op == OP_ATOMIC;
}

/* A read or an atomic is a round trip by nature, and a write is one if it awaits delivery. */
static bool round_trips(struct lane *lane, struct samples *samples)
{
    const struct job *job = &lane->job;
    uint64_t last_ns = 0;

    for (uint64_t i = 0; i < job->count; i++) {
        unsigned slot = lane->stride ? (unsigned)i : 0;

        if (sends_bytes(job))
            produce(lane, slot_buffer(lane, slot), i);
        post_one_sided(lane, slot, i, fetches_bytes(job) ? 0 : WEFT_DELIVERY);
        sample(samples, &last_ns);
        if (!await_slot(lane, slot) ||
            (fetches_bytes(job) && !consume(lane, slot_buffer(lane, slot), i)))
            return false;
    }
    return true;
}

/* ---- Streams. Step i ends the operation that last had the slot, and starts operation i. ---- */

static inline unsigned next_slot(const struct lane *lane, unsigned slot)
{
    return slot + 1 < lane->slots ? slot + 1 : 0;
}

static bool stream_out(struct lane *lane)
{
    const uint64_t count = lane->job.count, steps = count + lane->slots;
    unsigned slot = 0;

    for (uint64_t i = 0; i < steps; i++, slot = next_slot(lane, slot)) {
        if (!await_slot(lane, slot))
            return false;
        if (i < count) {
            produce(lane, slot_buffer(lane, slot), i);
            post_send(lane, slot, 0);
        }
    }
    return true;
}

static bool stream_in(struct lane *lane)
{
    const uint64_t count = lane->job.count, steps = count + lane->slots;
    unsigned slot = 0;

    for (uint64_t i = 0; i < steps; i++, slot = next_slot(lane, slot)) {
        uint8_t *bytes = slot_buffer(lane, slot);

        if (i >= lane->slots && !(await_slot(lane, slot) && consume(lane, bytes, i - lane->slots)))
            return false;
        if (i < count)
            post_receive(lane, slot, bytes);
    }
    return true;
}

static bool stream_one_sided(struct lane *lane)
{
    const struct job *job = &lane->job;
    unsigned slot = 0;

    for (uint64_t i = 0; i < job->count + lane->slots; i++, slot = next_slot(lane, slot)) {
        uint8_t *bytes = slot_buffer(lane, slot);

        if (!await_slot(lane, slot) ||
            (i >= lane->slots && fetches_bytes(job) && !consume(lane, bytes, i - lane->slots)))
            return false;
        if (i < job->count && sends_bytes(job))
            produce(lane, bytes, i);
        if (i < job->count)
            post_one_sided(lane, slot, i, 0);
    }
    if (!fetches_bytes(job))
        post(lane, 0, &(struct weft_request){.kind = WEFT_FLUSH});
    return await_slot(lane, 0);
}

bool loop_run(struct lane *lane, struct samples *samples)
{
    const struct job *job = &lane->job;

    if (job_is_ping_pong(job))
        return lane->drives ? ping(lane, samples) : pong(lane);
    if (job->op == OP_SEND)
        return lane->drives ? stream_out(lane) : stream_in(lane);
    if (lane->drives)
        return job->test == TEST_LATENCY ? round_trips(lane, samples) : stream_one_sided(lane);
    return job->op != OP_WRITE_DATA || await_arrivals(lane, job->count);
}

/* ---- The target of one-sided operations ---- */

static bool target_handles_bytes(const struct job *job)
{
    return has_blind_target(job) && job->content != CONTENT_IGNORED;
}

uint64_t job_most_at_once(const struct job *job)
{
    return target_handles_bytes(job) ? job_slots(job) : UINT64_MAX;
}

static unsigned slots_to_inspect(const struct job *job)
{
    return target_handles_bytes(job) ? (unsigned)job->count : 0;
}

void loop_stock_target(struct lane *lane)
{
    if (fetches_bytes(&lane->job))
        for (unsigned slot = 0; slot < slots_to_inspect(&lane->job); slot++)
            produce(lane, slot_buffer(lane, slot), slot);
}

bool loop_audit_target(struct lane *lane)
{
    const struct job *job = &lane->job;

    if (job->op == OP_WRITE_DATA && job->count <= UINT32_MAX &&
        (lane->arrivals != job->count || lane->arrived_data != job->count * (job->count - 1) / 2))
        return !lane_fail(lane, WEFT_ERR_PROTOCOL, "the writes came with the wrong data");
    if (sends_bytes(job))
        for (unsigned slot = 0; slot < slots_to_inspect(job); slot++)
            if (!consume(lane, slot_buffer(lane, slot), slot))
                return false;
    return true;
}
