#include "lane.h"
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define CACHE_LINE 64
#define SLOTS_BYTES (8 << 20)    /* for all slots together, unless two need more */
#define HUGE_MESSAGE (256 << 20) /* from here on, a process keeps only one */

int lane_fail(struct lane *lane, int status, const char *format, ...)
{
    va_list args;

    if (lane->status)
        return lane->status;
    va_start(args, format);
    vsnprintf(lane->error, sizeof(lane->error), format, args);
    va_end(args);
    return lane->status = status;
}

int lane_check(struct lane *lane, int status)
{
    return status ? lane_fail(lane, status, "%s", weft_last_error()) : lane->status;
}

static void on_completion(void *arg, const struct weft_completion *done)
{
    struct lane *lane = arg;

    if (done->kind == WEFT_REMOTE_WRITE) {
        lane->arrivals++;
        lane->arrived_data += done->data;
    } else if (done->context) {
        *(bool *)done->context = false;
    }
    if (done->status)
        lane_fail(lane, done->status, "%s", done->error);
    else if (done->kind == WEFT_RECV && done->length != lane->job.size)
        lane_fail(lane, WEFT_ERR_PROTOCOL, "a message of %" PRIu64 " bytes arrived with %" PRIu64,
                  lane->job.size, done->length);
}

int lane_open(struct lane *lane, const struct recipe *recipe, struct control *control)
{
    struct weft_ep_attr attr = {.size = sizeof(attr), .sink = on_completion, .sink_arg = lane};

    *lane = (struct lane){.control = control, .peer = WEFT_ANY_PEER};
    if (lane_check(lane, recipe_open_context(recipe, &lane->context)))
        return lane->status;
    return lane_check(lane, weft_ep_open(lane->context, &attr, &lane->ep));
}

int lane_connect(struct lane *lane, const struct weft_address *address)
{
    if (address->length > sizeof(address->bytes))
        return lane_fail(lane, WEFT_ERR_PROTOCOL, "the peer sent a malformed address");
    return lane_check(lane, weft_peer_insert(lane->ep, address, NULL, &lane->peer));
}

/* False if a peer is still inside the buffer, which then has to stay. */
static bool close_region(struct lane *lane)
{
    uint64_t deadline = now_ns() + 2 * SECOND;

    while (lane->region && weft_region_close(lane->region) == WEFT_ERR_AGAIN) {
        if (now_ns() > deadline)
            return false;
        if (lane->ep)
            weft_ep_progress(lane->ep);
    }
    lane->region = NULL;
    return true;
}

static void free_buffer(struct lane *lane)
{
    if (!lane->buffer || !close_region(lane))
        return;
    if (lane->memory == MEMORY_WEFT)
        weft_buffer_free(lane->context, lane->buffer);
    else
        munmap(lane->buffer, lane->buffer_length);
    lane->buffer = NULL;
    lane->buffer_length = 0;
}

void lane_close(struct lane *lane)
{
    if (lane->ep)
        weft_ep_close(lane->ep);
    lane->ep = NULL;
    free_buffer(lane);
    if (lane->context)
        weft_context_close(lane->context);
    lane->context = NULL;
}

static int allocate_buffer(struct lane *lane, size_t length, enum memory memory)
{
    void *buffer = NULL;

    if (length / (size_t)getpagesize() >= (size_t)sysconf(_SC_PHYS_PAGES))
        return lane_fail(lane, WEFT_ERR_NO_MEMORY,
                         "a buffer of %zu bytes is more than this host's memory", length);
    if (memory == MEMORY_WEFT)
        lane_check(lane, weft_buffer_alloc(lane->context, length, &buffer));
    else
        buffer = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (lane->status || !buffer || buffer == MAP_FAILED)
        return lane_fail(lane, WEFT_ERR_NO_MEMORY, "cannot allocate a buffer of %zu bytes: %s",
                         length, strerror(errno));
    /* Untouched memory is one page of zeros, which would flatter every copy. */
    lane->buffer = memset(buffer, 0x5a, length);
    lane->buffer_length = length;
    lane->memory = memory;
    return WEFT_OK;
}

unsigned job_slots(const struct job *job)
{
    if (job->content == CONTENT_IGNORED || job->size * job->window <= SLOTS_BYTES)
        return job->window;
    if (job->size >= HUGE_MESSAGE || job->window == 1)
        return 1;
    return job->size * 2 > SLOTS_BYTES ? 2 : (unsigned)(SLOTS_BYTES / job->size);
}

static size_t round_up(size_t length, size_t unit)
{
    return (length + unit - 1) / unit * unit;
}

int lane_prepare(struct lane *lane, const struct job *job, struct weft_remote *memory)
{
    size_t page = (size_t)getpagesize();

    lane->job = *job;
    lane->slots = job_slots(job);
    lane->stride = lane->inbound = 0;
    lane->arrivals = lane->arrived_data = 0;
    /* An answer comes only once the question is delivered, so the two can share a buffer. */
    if (job_is_ping_pong(job))
        lane->inbound = job->size < HUGE_MESSAGE ? round_up(job->size, page) : 0;
    else if (job->content != CONTENT_IGNORED)
        lane->stride = round_up(job->size, CACHE_LINE);
    size_t length =
        round_up(lane->inbound + (lane->slots - 1) * lane->stride + job->size + 1, page);

    if (length > lane->buffer_length || job->memory != lane->memory) {
        free_buffer(lane);
        if (lane->buffer)
            return lane_fail(lane, WEFT_ERR_AGAIN, "the hardware still holds the last buffer");
        if (allocate_buffer(lane, length, job->memory))
            return lane->status;
    }
    bool is_target = job->op != OP_SEND && (!lane->drives || job_is_ping_pong(job));

    if (is_target && !lane->region)
        lane_check(lane,
                   weft_region_open(lane->context, lane->buffer, lane->buffer_length,
                                    WEFT_REMOTE_READABLE | WEFT_REMOTE_WRITABLE, &lane->region));
    *memory = (struct weft_remote){.address = (uintptr_t)lane->buffer,
                                   .length = lane->buffer_length,
                                   .key = lane->region ? weft_region_key(lane->region) : 0};
    return lane->status;
}

bool lane_look_up(struct lane *lane, uint64_t interval_ns)
{
    uint64_t now = now_ns();

    if (now - lane->last_look_ns >= interval_ns) {
        lane->last_look_ns = now;
        control_poll(lane->control);
    }
    return !lane->control->status;
}

static bool is_lost_peer(int status)
{
    return status == WEFT_ERR_UNREACHABLE || status == WEFT_ERR_NO_HANDSHAKE ||
           status == WEFT_ERR_PEER_LOST;
}

/* The socket tells of a death before Weft does, but Weft has more to say about it. */
static void await_verdict(struct lane *lane)
{
    uint64_t deadline = now_ns() + 3 * SECOND;

    lane_check(lane, weft_recv(lane->ep, lane->peer, NULL, 0, 0, 0, 0, NULL));
    while (!lane->status && now_ns() < deadline)
        weft_ep_wait(lane->ep, 10);
}

int lane_diagnose(struct lane *lane, struct control *control, const char **text)
{
    if (lane && is_lost_peer(lane->status))
        control_poll(control); /* it may have said why it left */
    else if (lane && !lane->status && lane->peer != WEFT_ANY_PEER && !control->ep &&
             !control->peer_failed)
        await_verdict(lane);
    if (lane && lane->status && !(control->peer_failed && is_lost_peer(lane->status))) {
        *text = lane->error;
        return lane->status;
    }
    *text = control->error;
    return control->status;
}
