/* The kit's watches and timers, on a port of the test's own. */
#include "harness.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <weft/kit/events.h>

SUITE(events);

static struct events events;

static void events_start(void)
{
    static struct weft_module module;
    static struct weft_device device = {&module};
    static struct weft_port port = {.device = &device, .service_at_ns = WEFT_UNLIMITED};

    module.context = node_open(NULL)->context;
    require_ok(events_init(&events, &port));
}

static struct timer timers[300];
static uint64_t due_ns[COUNT(timers)], last_ns;

static void expire_in_order(struct timer *timer)
{
    uint64_t *due = &due_ns[timer - timers];

    require(*due != WEFT_UNLIMITED && *due >= last_ns && !timer_is_set(timer));
    last_ns = *due;
    *due = WEFT_UNLIMITED;
}

TEST(events, timers_expire_once_and_in_order_however_they_were_moved)
{
    unsigned seed = 1;

    events_start();
    uint64_t far_ns = events_now_ns(&events) + UINT64_C(3600000000000);

    for (size_t i = 0; i < COUNT(timers); i++) {
        timer_init(&timers[i], &events, expire_in_order);
        due_ns[i] = WEFT_UNLIMITED;
    }
    for (int round = 0; round < 200; round++) {
        uint64_t earliest_ns = WEFT_UNLIMITED;

        for (int change = 0; change < 100; change++) {
            size_t i = (size_t)rand_r(&seed) % COUNT(timers);
            uint64_t choices[] = {0, far_ns}, jitter_ns = (uint64_t)rand_r(&seed) % 1000;

            due_ns[i] = change % 5 ? choices[change % 2] + jitter_ns : WEFT_UNLIMITED;
            timer_set(&timers[i], due_ns[i]);
        }
        last_ns = 0;
        events_service(&events);
        for (size_t i = 0; i < COUNT(timers); i++)
            earliest_ns = due_ns[i] < earliest_ns ? due_ns[i] : earliest_ns;
        require(earliest_ns >= far_ns);
        require_eq(events.port->service_at_ns, earliest_ns);
    }
    events_fini(&events);
}

static int calls;

static void set_again(struct timer *timer)
{
    calls++;
    timer_set(timer, 0);
}

TEST(events, a_timer_that_sets_itself_again_waits_for_the_next_service)
{
    events_start();
    timer_init(timers, &events, set_again);
    timer_set(timers, 0);
    events_service(&events);
    require_eq(calls, 1);
    require_eq(events.port->service_at_ns, 0);
    events_fini(&events);
}

static struct watch watches[2];

static void close_both(struct watch *watch, uint32_t happened)
{
    calls++;
    watch_close(&watches[0]);
    watch_close(&watches[1]);
}

TEST(events, a_watch_that_is_closed_in_the_middle_of_a_batch_is_not_called)
{
    events_start();
    for (size_t i = 0; i < COUNT(watches); i++) {
        watch_init(&watches[i], &events, eventfd(1, EFD_CLOEXEC), close_both);
        require(watch_want(&watches[i], EPOLLIN));
    }
    require_eq(events_dispatch(&events), 2);
    require_eq(calls, 1);
    events_fini(&events);
}
