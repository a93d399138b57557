/* Closing a region while another process is inside it. */
#include "support.h"

#include <signal.h>
#include <sys/wait.h>

SUITE(pins);

static struct table_entry *entry_of(const struct window *window)
{
    struct shared tables = shared_named("weft-keys");

    for (size_t i = 0; i < tables.count; i++) {
        struct table_entry *entry =
            (struct table_entry *)tables.start[i] + WEFT_KEY_INDEX(window->whole.key);
        if (entry->key == window->whole.key)
            return entry;
    }
    test_fail(__FILE__, __LINE__, "entry_of", "the region is not published");
}

static void write_until_refused(struct child *parent, void *arg)
{
    struct node *node = node_open(SETTINGS("route.write_direct.priority=1000"));
    struct pair pair = {.a = node, .to_b = child_connect(parent, node)};
    const struct window *window = arg;
    void *source = pattern_alloc(LARGE, 1);
    int status;

    do
        status = await(node, start_access(&pair, WEFT_WRITE, source, window->whole, 0)).status;
    while (status == WEFT_OK);
    require_status(status, WEFT_ERR_ACCESS);
    require_eq(fallback_count(node, NULL, NULL, WEFT_OK), 0);
}

/* Stops the writer again and again, until it is caught holding a pin. */
static struct child start_and_stop_inside(struct node *node, struct window *window)
{
    const struct table_entry *entry = entry_of(window);

    allow_attach();
    struct child writer = child_start(write_until_refused, window);
    child_connect(&writer, node);
    for (;;) {
        pump_until(entry->pins[0] == writer.pid);
        require(kill(writer.pid, SIGSTOP) == 0 && waitpid(writer.pid, NULL, WUNTRACED) > 0);
        if (entry->pins[0] == writer.pid)
            return writer;
        kill(writer.pid, SIGCONT);
    }
}

TEST(pins, a_close_waits_for_the_chunk_under_way_and_nothing_lands_after_it)
{
    struct node *node = node_open(NULL);
    struct window window = window_open(node, LARGE, READ_WRITE);
    struct child writer = start_and_stop_inside(node, &window);

    require_status(weft_region_close(window.region), WEFT_ERR_AGAIN);
    require_status(weft_region_close(window.region), WEFT_ERR_AGAIN);
    kill(writer.pid, SIGCONT);
    window_close(&window);
    memset(window.bytes, 0, LARGE);
    child_join(&writer);
    require(all_zero(window.bytes, LARGE));
}

TEST(pins, a_dead_process_holds_none_even_as_a_zombie)
{
    struct node *node = node_open(NULL);
    struct window window = window_open(node, LARGE, READ_WRITE);
    struct child writer = start_and_stop_inside(node, &window);

    require_status(weft_region_close(window.region), WEFT_ERR_AGAIN);
    kill(writer.pid, SIGKILL);
    window_close(&window);
    child_kill(&writer);
}

TEST(pins, a_visitor_waits_while_all_are_taken_and_frees_those_of_the_dead)
{
    struct child holder = child_start(wait_to_be_killed, NULL);
    struct pair pair = pair_on(route_named("read_direct"), NULL, NULL);
    struct window window = window_open(pair.b, 100, READ_WRITE);
    char got[100];

    pattern_fill(window.bytes, sizeof(got), 1);
    for (int i = 0; i < PINS_PER_ENTRY; i++)
        entry_of(&window)->pins[i] = holder.pid;
    op_t read = start_access(&pair, WEFT_READ, got, window.whole, 0);
    require_quiet(&pair);
    child_kill(&holder);
    await_ok(pair.a, read);
    require_pattern(got, sizeof(got), 1);
}

TEST(pins, a_stopped_reader_does_not_hold_up_the_end_of_a_send)
{
    struct pair pair = pair_on(route_named("longread"), NULL, NULL);
    void *source = pattern_alloc(LARGE, 1);

    op_t send = start_send(pair.a, pair.to_b, source, LARGE, 1, WEFT_TAGGED);
    struct table_entry *entry = entry_starting_at(source);
    require(entry);
    entry->pins[PINS_PER_ENTRY - 1] = getpid();
    recv_pattern(pair.b, pair.to_a, LARGE, 1);
    await_ok(pair.a, send);
    require_eq(log_count(pair.a, "stopped in the middle"), 0);

    /* The entry is not used again until the reader has left it. */
    exchange(&pair, MIB);
    require_eq(entry->length, LARGE);
    entry->pins[PINS_PER_ENTRY - 1] = 0;
    for (int i = 0; i < 3; i++)
        start_send(pair.a, pair.to_b, source, MIB, 1, WEFT_TAGGED);
    require_eq(entry->length, MIB);
}

TEST(pins, a_stopped_writer_delays_the_end_of_a_receive_only_so_long_and_is_reported)
{
    struct pair pair = pair_on(route_named("split"), NULL, NULL);
    void *target = test_alloc(LARGE);

    start_send(pair.a, pair.to_b, pattern_alloc(LARGE, 1), LARGE, 1, WEFT_TAGGED);
    pair.a->paused = true;
    await_arrival(pair.b, 1);
    op_t receive = start_recv(pair.b, pair.to_a, target, LARGE, 1, WEFT_TAGGED);

    struct table_entry *entry = entry_starting_at(target);

    entry->pins[0] = getpid();
    require_ok(weft_peer_remove(pair.b->ep, pair.to_a));
    await_status(pair.b, receive, WEFT_ERR_CANCELED);
    require_eq(log_count(pair.b, "stopped in the middle"), 1);
    require_eq(entry->key, 0);
    entry->pins[0] = 0;
}
