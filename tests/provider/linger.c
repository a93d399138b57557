/* The lingering read by itself, over an endpoint and a clock that the test plays. */
#include "endpoint.h"
#include "harness.h"

#define NEVER UINT64_MAX

SUITE(linger);

static struct cq cq;
static uint64_t polls, polls_to_entry;
static int64_t clock_ns, poll_ns = 100;

int weft_ep_progress(struct weft_ep *ep)
{
    clock_ns += poll_ns;
    cq.tail += ++polls == polls_to_entry;
    return 0;
}

int64_t now_ns(void)
{
    return clock_ns;
}

/* Returns how often it polled. */
static uint64_t linger(uint64_t entry_at_poll)
{
    static struct endpoint ep, *only = &ep;

    cq.watch.endpoints = (struct endpoints){&only, 1};
    cq.head = cq.tail;
    cq.linger.earned = true;
    polls = 0;
    polls_to_entry = entry_at_poll;
    cq_linger(&cq);
    require(!cq.linger.earned);
    return polls;
}

static unsigned chances_passed_up(uint64_t entry_at_poll)
{
    unsigned count = 0;

    while (!linger(entry_at_poll))
        require(++count < 1000);
    return count;
}

TEST(linger, ends_with_the_poll_that_brings_an_entry)
{
    for (uint64_t poll = 1; poll <= 80; poll++)
        require_eq(linger(poll), poll);
}

TEST(linger, gives_up_soon_however_long_a_poll_takes)
{
    for (poll_ns = 10; poll_ns <= 2500; poll_ns *= 3) {
        clock_ns = 0;
        cq.linger = (struct linger){0};
        linger(NEVER);
        require(clock_ns >= 8000 && clock_ns <= 2 * 8000 + 6 * poll_ns, "%ld ns", clock_ns);
    }
}

TEST(linger, leaves_a_caller_alone_for_longer_each_time_that_nothing_comes)
{
    static const unsigned passed_up[] = {0, 1, 3, 7, 15, 31, 63, 127, 255, 255, 255};

    for (size_t i = 0; i < COUNT(passed_up); i++)
        require_eq(chances_passed_up(NEVER), passed_up[i]);
}

TEST(linger, forgives_once_entries_come_in_time_again)
{
    for (int i = 0; i < 10; i++)
        chances_passed_up(NEVER);
    require_eq(chances_passed_up(1), 255);
    for (int i = 0; i < 8; i++)
        require_eq(chances_passed_up(1), 0);

    linger(NEVER);
    require_eq(chances_passed_up(NEVER), 1);
}
