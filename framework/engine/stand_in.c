/* The progress thread stands in for an application that has been away for about a millisecond.
 *
 * An application that makes progress keeps putting off an alarm, so the thread never wakes. When
 * the alarm goes off, the thread shuts the endpoint's gate and from then on watches its ports. The
 * application's next call finds the gate shut, and takes the endpoint back. */
#include "ep.h"
#include "thread.h"
#include <sys/timerfd.h>
#include <weft/kit/descriptor.h>

/* Moving the alarm can take 15 us under a hypervisor, so it is done at half time. */
#define AWAY_US 1500
#define AWAY_NS (AWAY_US * UINT64_C(1000))
#define PUT_OFF_EVERY_US 750
#define HURRY_NS 30000
/* An application that is back within this long, so many times in a row, only loses by a hurry. */
#define PROMPT_US 200
#define PROMPT_RETURNS 16
/* Then the context's other endpoints have their turns. */
#define TURN_US 200
/* Hardware that cannot be armed for this many polls is looked at again after a nap. */
#define MAX_IDLE_POLLS 16
#define NAP_NS 200000

static void set_alarm(struct weft_ep *ep, uint64_t due_ns)
{
    timer_set_at(ep->stand_in.alarm_fd, due_ns);
}

static uint64_t after(struct weft_ep *ep, uint64_t delay_ns)
{
    return context_now_ns(ep->station.context) + delay_ns;
}

static void put_off_alarm(struct weft_ep *ep)
{
    ep->stand_in.put_off_at = cycles_now();
    set_alarm(ep, after(ep, AWAY_NS));
}

/* The thread also comes here while the application is inside a call, and must then only read. */
void stand_in_unwatch_ports(struct weft_ep *ep)
{
    const struct port *port;

    if (!ep->stand_in.watches_ports)
        return;
    for (unsigned i = 0; (port = station_port(&ep->station, i)); i++) {
        if (port->public.fd >= 0)
            thread_unwatch(ep->stand_in.thread, port->public.fd);
    }
    ep->stand_in.watches_ports = false;
}

static bool watch_ports(struct weft_ep *ep)
{
    if (ep->stand_in.watches_ports)
        return true;
    ep->stand_in.watches_ports = true;
    for (unsigned i = 0; station_port(&ep->station, i); i++) {
        int fd = station_port(&ep->station, i)->public.fd;

        if (fd >= 0 && !thread_watch(ep->stand_in.thread, fd, ep)) {
            stand_in_unwatch_ports(ep);
            return false;
        }
    }
    return true;
}

/* ---- On the thread ---- */

static uint64_t stand_down(struct weft_ep *ep)
{
    if (!ep->stand_in.has_stood_down)
        log_write(ep->station.context->log, WEFT_LOG_NOTICE,
                  "the progress thread holds %zu completions of endpoint %s and has no room for "
                  "more, so traffic waits for the application: call weft_ep_progress() more often",
                  ep->stand_in.mailbox.count, ep->station.who.name);
    ep->stand_in.has_stood_down = true;
    stand_in_unwatch_ports(ep);
    return WEFT_UNLIMITED;
}

/* Returns when to come back, unless a port has something first. */
static uint64_t work(struct weft_ep *ep, bool *moved)
{
    uint64_t began = cycles_now();

    station_tick_soon(&ep->station);
    for (unsigned idle_polls = 0; idle_polls < MAX_IDLE_POLLS;) {
        if (!mailbox_make_room(&ep->stand_in.mailbox, ep->operations.store.resident))
            return stand_down(ep);
        if (ep_progress(ep)) {
            *moved = true;
            idle_polls = 0;
        } else if (++idle_polls > 1 && ports_arm(ep)) {
            return watch_ports(ep) ? ep_next_deadline_ns(ep) : after(ep, NAP_NS);
        }
        if (atomic_load_explicit(&ep->entered, memory_order_relaxed) ||
            cycles_now() - began > cycles_in_us(TURN_US))
            return after(ep, 0);
    }
    return after(ep, NAP_NS);
}

/* It receives nothing, since the buffers may have gone with main(). Arming ends a lazy wait. */
static uint64_t send_held(struct weft_ep *ep, bool *moved)
{
    if (!mailbox_make_room(&ep->stand_in.mailbox, ep->operations.store.resident))
        return WEFT_UNLIMITED;
    for (unsigned i = 0; i < ep->station.polled_count; i++) {
        struct port *port = &ep->station.ports[i];

        if (port->public.polled && port->hardware->arm && port->hardware->flush) {
            port->hardware->arm(&port->public);
            port->hardware->flush(&port->public);
        }
    }
    return WEFT_UNLIMITED;
}

static uint64_t take_turn(struct weft_ep *ep, uint64_t (*job)(struct weft_ep *ep, bool *moved))
{
    struct operations *operations = &ep->operations;
    weft_sink_fn *sink = operations->sink;
    void *sink_arg = operations->sink_arg;
    uint64_t completions = operations->completions;
    bool moved = false;

    operations->sink = mailbox_add;
    operations->sink_arg = &ep->stand_in.mailbox;
    ep->stand_in.is_serving = true;

    uint64_t began = cycles_now(), due_ns = job(ep, &moved);

    /* On a core that the two share, this time was not the application's. */
    if (ep->stand_in.awaited_at)
        ep->stand_in.awaited_at += cycles_now() - began;
    ep->stand_in.is_serving = false;
    /* An application that sleeps on the descriptor has missed what the thread took. */
    if (operations->completions != completions || (moved && ep->sleeper.armed))
        sleeper_kick(ep);
    operations->sink = sink;
    operations->sink_arg = sink_arg;
    operations->completions = completions; /* they count when they are delivered */
    return due_ns;
}

/* Returns false if the application is inside a call. */
static bool shut_gate(struct weft_ep *ep)
{
    ep->stand_in.has_come = true;
    /* After the barrier, either this sees `entered` or the application sees the gate shut. */
    if (atomic_exchange(&ep->gate, NULL))
        lock_barrier();
    ep->stand_in.was_kept_out = atomic_load_explicit(&ep->entered, memory_order_acquire);
    return !ep->stand_in.was_kept_out;
}

void stand_in_serve(struct weft_ep *ep)
{
    pthread_mutex_lock(&ep->stand_in.turn);
    if (!shut_gate(ep)) {
        stand_in_unwatch_ports(ep);
        set_alarm(ep, after(ep, AWAY_NS));
    } else if (ep->sleeper.count) {
        set_alarm(ep, WEFT_UNLIMITED); /* weft_ep_wait() does the work */
    } else {
        ep_follow_plan(ep);
        set_alarm(ep, take_turn(ep, work));
    }
    pthread_mutex_unlock(&ep->stand_in.turn);
}

void stand_in_serve_last(struct weft_ep *ep)
{
    pthread_mutex_lock(&ep->stand_in.turn);
    if (shut_gate(ep) && !ep->sleeper.count)
        take_turn(ep, send_held);
    pthread_mutex_unlock(&ep->stand_in.turn);
}

/* ---- In the application's calls ---- */

void stand_in_note_progress(struct weft_ep *ep)
{
    struct stand_in *stand_in = &ep->stand_in;
    uint64_t now = cycles_now();

    if (stand_in->is_serving)
        return;
    if (stand_in->awaited_at && now > stand_in->awaited_at + cycles_in_us(PROMPT_US))
        stand_in->prompt_returns = 0;
    else if (stand_in->awaited_at && stand_in->prompt_returns < PROMPT_RETURNS)
        stand_in->prompt_returns++;
    stand_in->awaited_at = 0;
    if (now - stand_in->put_off_at > cycles_in_us(PUT_OFF_EVERY_US))
        put_off_alarm(ep);
}

void stand_in_hurry(struct weft_ep *ep)
{
    ep->station.calls_to_clock = 1;
    if (!ep->stand_in.awaited_at)
        ep->stand_in.awaited_at = cycles_now();
    if (ep->stand_in.prompt_returns < PROMPT_RETURNS) {
        set_alarm(ep, after(ep, HURRY_NS));
        ep->stand_in.put_off_at = 0;
    }
}

/* Calls that make no progress could keep the thread out for ever. A hurry that failed is no sign.
 */
static bool owes_turn(const struct weft_ep *ep)
{
    return ep->stand_in.was_kept_out && ep->stand_in.put_off_at && !ep->sleeper.count &&
           cycles_now() - ep->stand_in.put_off_at > cycles_in_us(AWAY_US);
}

int stand_in_take_back(struct weft_ep *ep)
{
    pthread_mutex_lock(&ep->stand_in.turn);
    ep_follow_plan(ep);
    if (ep->stand_in.has_come) {
        if (owes_turn(ep))
            take_turn(ep, work);
        ep->stand_in.has_come = false;
        stand_in_unwatch_ports(ep);
        put_off_alarm(ep);
    }
    ep->station.calls_to_clock = 1;
    /* With no barrier to shut it, the gate never opens, and each call comes this way. */
    if (ep->stand_in.has_barrier)
        ep->gate = ep->station.plan;
    pthread_mutex_unlock(&ep->stand_in.turn);
    return mailbox_deliver(&ep->stand_in.mailbox, &ep->operations);
}

int stand_in_open(struct weft_ep *ep)
{
    struct progress_thread *thread = thread_get(ep->station.context);

    if (!thread)
        return WEFT_ERR_SYSTEM;

    int fd = descriptor_lift(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));

    if (fd < 0 || !thread_watch(thread, fd, ep)) {
        weft_fail(WEFT_ERR_SYSTEM, "%s", error_explain(errno, (char[ERROR_TEXT_SIZE]){0}));
        if (fd >= 0)
            close(fd);
        return WEFT_ERR_SYSTEM;
    }
    thread_pause(thread);
    ep->stand_in = (struct stand_in){.thread = thread,
                                     .alarm_fd = fd,
                                     .has_barrier = lock_has_barrier(),
                                     .turn = PTHREAD_MUTEX_INITIALIZER};
    thread_enlist(thread, ep);
    ep->station.has_thread = true;
    put_off_alarm(ep);
    thread_resume(thread);
    return WEFT_OK;
}

void stand_in_close(struct weft_ep *ep)
{
    struct stand_in *stand_in = &ep->stand_in;

    if (!stand_in->thread)
        return;
    thread_pause(stand_in->thread);
    thread_unwatch(stand_in->thread, stand_in->alarm_fd);
    list_remove(&stand_in->node);
    thread_resume(stand_in->thread);
    stand_in->thread = NULL;
    ep->station.has_thread = false;
    close(stand_in->alarm_fd);
    pthread_mutex_destroy(&stand_in->turn);
}
