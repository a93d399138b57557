/* Decides when each request runs and when it completes.
 *
 * The device takes a turn at every doorbell and every poll, on the caller's thread. A request
 * usually runs and completes in its first turn. One that is held back to reorder it, bounced or
 * timing out stays in flight, and since hardware needs no calls to go on, a thread takes the turns
 * of a program that has stopped making them. */
#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <time.h>

#include "sim.h"

#define RNR_PAUSE_NS 20000
#define RNR_DOUBLINGS 6
#define IDLE_NS 1000000

static struct engine {
    atomic_bool started;
    atomic_uint in_flight;
    bool attended; /* the program has taken a turn since the thread last looked */
    bool asleep;
    sem_t work;
} engine;

uint64_t now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

/* SplitMix64. */
static uint32_t random_below(struct qp *qp, uint32_t limit)
{
    uint64_t bits = qp->random += 0x9e3779b97f4a7c15;

    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return (bits ^ bits >> 31) % limit;
}

/* Most requests slip a few places, and now and then one is overtaken by dozens. */
static uint8_t turns_to_hold(struct qp *qp)
{
    if (!settings_of(qp->ibv.qp_base.context)->reorder)
        return 0;
    return random_below(qp, random_below(qp, 16) ? 4 : 64);
}

static bool retries(const struct qp *qp, struct request *request)
{
    return qp->rnr_retry == RNR_RETRY_FOREVER || request->bounces++ < qp->rnr_retry;
}

/* A receiver that rnr_percent picks stays unready through all of the device's own retries. */
static bool is_picked_to_bounce(struct qp *qp, const struct request *request)
{
    uint32_t percent = device_settings(request->device)->rnr_percent;
    bool takes_receive =
        request->operation == OP_SEND || (request->has_immediate && !shared_qp(qp)->unsolicited);

    return percent && takes_receive && !request->bounces && random_below(qp, 100) < percent;
}

static void run(struct qp *qp, struct request *request, uint64_t now)
{
    bool picked = is_picked_to_bounce(qp, request);
    struct outcome outcome = wire_transmit(qp, request, picked);

    if (outcome.status == STATUS_RNR && !outcome.forced &&
        (picked ? qp->rnr_retry == RNR_RETRY_FOREVER : retries(qp, request))) {
        request->due_ns = now + (RNR_PAUSE_NS << request->pauses);
        request->pauses += request->pauses < RNR_DOUBLINGS;
        return;
    }
    if (outcome.status == STATUS_UNRESPONSIVE || outcome.status == STATUS_UNREACHABLE)
        request->due_ns = now + settings_of(qp->ibv.qp_base.context)->timeout_ms * 1000000ULL;
    log_request(qp, request, outcome);
    request->status = outcome.status;
    request->finished = true;
    request->turns_held = turns_to_hold(qp);
}

static void complete(struct qp *qp, const struct request *request)
{
    const uint16_t cq = qp->ibv.qp_base.send_cq->handle;
    const struct fabric_completion completion = {
        .wr_id = request->wr_id,
        .qp = qp->ibv.qp_base.handle,
        .qp_serial = shared_qp(qp)->serial,
        /* libefa really does report a read as a send. */
        .opcode = request->operation == OP_WRITE ? IBV_WC_RDMA_WRITE : IBV_WC_SEND,
        .status = request->status,
    };

    cq_push(cq, &completion);
}

/* Returns whether the request has left the device. */
static bool advance(struct qp *qp, struct request *request, uint64_t now)
{
    if (request->turns_held) {
        request->turns_held--;
        return false;
    }
    if (!request->finished && request->due_ns <= now)
        run(qp, request, now);
    if (!request->finished || request->turns_held || request->due_ns > now)
        return false;
    complete(qp, request);
    return true;
}

/* Returns whether another turn at once could achieve more. */
static bool take_turn(struct qp *qp)
{
    const uint64_t now = now_ns();
    uint32_t kept = 0;
    bool more = false;

    for (uint32_t i = 0; i < qp->flight_count; i++) {
        struct request *request = &qp->flight[i];
        bool was_held = request->turns_held;

        if (advance(qp, request, now))
            continue;
        more |= was_held || request->turns_held;
        if (kept != i)
            qp->flight[kept] = *request;
        kept++;
    }
    engine.in_flight -= qp->flight_count - kept;
    qp->flight_count = kept;
    return more;
}

static bool take_all_turns(void)
{
    bool more = false;

    for (int slot = 0; slot < FABRIC_QPS && engine.in_flight; slot++)
        if (self.qps[slot] && self.qps[slot]->flight_count)
            more |= take_turn(self.qps[slot]);
    return more;
}

void engine_turn(void)
{
    engine.attended = true;
    take_all_turns();
}

void engine_flush(void)
{
    while (take_all_turns())
        continue;
}

void engine_doorbell(struct qp *qp)
{
    for (uint32_t i = 0; i < qp->batch_count; i++) {
        qp->batch[i].turns_held = turns_to_hold(qp);
        qp->flight[qp->flight_count++] = qp->batch[i];
    }
    qp->sends += qp->batch_count;
    engine.in_flight += qp->batch_count;
    engine.attended = true;
    take_turn(qp);

    if (engine.in_flight && engine.asleep) {
        engine.asleep = false;
        sem_post(&engine.work);
    }
}

void engine_cancel(struct qp *qp)
{
    engine.in_flight -= qp->flight_count;
    qp->flight_count = 0;
}

bool engine_is_busy(void)
{
    return engine.in_flight;
}

static void *stand_in(void *unused)
{
    for (;;) {
        lock();
        if (!engine.attended)
            engine_flush();
        engine.attended = false;
        bool asleep = engine.asleep = !engine.in_flight;
        unlock();

        if (asleep)
            sem_wait(&engine.work);
        nanosleep(&(struct timespec){.tv_nsec = IDLE_NS}, NULL);
    }
    return NULL;
}

int engine_start(void)
{
    sigset_t all, saved;
    pthread_t thread;

    if (atomic_exchange(&engine.started, true))
        return 0;
    sem_init(&engine.work, 0, 0);
    /* The program's signals are none of this thread's business. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    int error = pthread_create(&thread, NULL, stand_in, NULL);
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    if (error)
        engine.started = false;
    else
        pthread_detach(thread);
    return error;
}

/* A forked child has neither the thread nor the requests. */
void engine_forget(void)
{
    memset(&engine, 0, sizeof(engine));
}
