/* Lanes: what a peer holds, parking idle ones, and using them again. */
#include "support.h"

#include <poll.h>
#include <sys/stat.h>

SUITE(lanes);

#define SPOKES 40

struct wheel {
    struct node *hub;
    struct pair pairs[SPOKES];
};

static struct wheel wheel_open(void)
{
    struct wheel wheel = {node_open(NULL)};

    for (int i = 0; i < SPOKES; i++) {
        struct node *spoke = node_open_beside(wheel.hub);

        wheel.pairs[i] = (struct pair){spoke, wheel.hub, node_connect(spoke, wheel.hub),
                                       node_connect(wheel.hub, spoke)};
    }
    return wheel;
}

/* Of the only endpoint of this process that has been opened yet. */
static struct inbox *own_inbox(void)
{
    struct shared inboxes = shared_named(INBOX_PREFIX);

    require_eq(inboxes.count, 1);
    return (struct inbox *)inboxes.start[0];
}

static size_t lanes_taken(const struct inbox *inbox)
{
    size_t count = 0;

    for (size_t i = 0; i < inbox->lane_count; i++)
        count += inbox->lanes[i].flags != 0;
    return count;
}

TEST(lanes, take_no_descriptor_and_little_address_space)
{
    struct wheel wheel = wheel_open();
    size_t descriptors = descriptor_count(), space = address_space();

    for (int i = 0; i < SPOKES; i++)
        pair_greet(&wheel.pairs[i]);
    pump_until(descriptor_count() == descriptors);
    space = (address_space() - space) / (2 * SPOKES);
    cr_log_info("each end of a link takes %zu KiB of address space", space / KIB);
    require(space < MIB, "%zu bytes", space);
}

/* A lane is parked if a packet in it rings the doorbell. */
TEST(lanes, idle_ones_are_parked_and_heard_on_the_next_call)
{
    struct node *hub = node_open(NULL);
    const struct inbox *inbox = own_inbox();
    struct pair pairs[SPOKES];
    size_t parked = 0;

    for (int i = 0; i < SPOKES; i++) {
        struct node *spoke = node_open_beside(hub);

        pairs[i] = (struct pair){spoke, hub, node_connect(spoke, hub), node_connect(hub, spoke)};
        pair_greet(&pairs[i]);
    }
    settle();
    hub->paused = true;
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < SPOKES; i++) {
            start_recv(hub, pairs[i].to_a, NULL, 0, 0, 0);
            start_send(pairs[i].a, pairs[i].to_b, NULL, 0, 0, WEFT_INJECT);
            parked += round && inbox->doorbell;
            require_eq(weft_ep_progress(hub->ep), 1);
        }
        for (int i = 0; i < 20000; i++)
            weft_ep_progress(hub->ep);
    }
    require(parked >= SPOKES - 4, "%zu", parked);
}

static bool is_woken(struct node *node)
{
    return poll(&(struct pollfd){weft_ep_fd(node->ep), POLLIN}, 1, 0) > 0;
}

/* The kernel charges unread wake-ups to the socket that sent them. */
TEST(lanes, a_sleeper_is_woken_however_many_others_have_not_read_their_wake_ups)
{
    struct wheel wheel = wheel_open();

    for (int i = 0; i < SPOKES; i++)
        pair_greet(&wheel.pairs[i]);
    for (int fd = 0; fd < 1024; fd++) /* to the least, which holds a handful */
        setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){1}, sizeof(int));
    for (int i = 0; i < SPOKES; i++) {
        struct node *spoke = wheel.pairs[i].a;

        pump_until(weft_ep_arm(spoke->ep) == WEFT_OK && !is_woken(spoke));
        spoke->paused = true;
        start_send(wheel.hub, wheel.pairs[i].to_a, NULL, 0, 0, WEFT_INJECT);
        require(is_woken(spoke), "spoke %d", i);
    }
}

static size_t bytes_in_inboxes(void)
{
    char path[32], target[80];
    struct stat file;
    size_t bytes = 0;

    for (int fd = 0; fd < 1024; fd++) {
        snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
        memset(target, 0, sizeof(target));
        if (readlink(path, target, sizeof(target) - 1) > 0 && strstr(target, INBOX_PREFIX) &&
            fstat(fd, &file) == 0)
            bytes += file.st_blocks * 512;
    }
    return bytes;
}

static void greet_and_wait(struct child *parent, void *arg)
{
    struct node *node = node_open(NULL);

    send_pattern(node, child_connect(parent, node), 20 * KIB, 1);
    pause();
}

TEST(lanes, are_freed_whether_their_senders_close_or_die)
{
    struct node *hub = node_open(NULL);
    const struct inbox *inbox = own_inbox();
    size_t bytes = bytes_in_inboxes();

    for (int i = 0; i < 5; i++) {
        struct child child = child_start(greet_and_wait, NULL);
        weft_peer_t peer = child_connect(&child, hub);

        recv_pattern(hub, peer, 20 * KIB, 1);
        require(lanes_taken(inbox) > 0);
        if (i % 2)
            require_ok(weft_peer_remove(hub->ep, peer));
        child_kill(&child);

        struct node *spoke = node_open_beside(hub);

        exchange(&(struct pair){spoke, hub, node_connect(spoke, hub), WEFT_ANY_PEER}, 20 * KIB);
        node_close(spoke);
    }
    pump_until(lanes_taken(inbox) == 0);
    require_eq(shared_rings().count, 0);
    require(bytes_in_inboxes() <= bytes + sizeof(*inbox) + getpagesize());
}

TEST(lanes, a_call_without_the_secret_is_dropped_and_its_sender_told)
{
    struct pair pair = pair_open(NULL, NULL);

    pair.b->paused = true;
    start_send(pair.a, pair.to_b, NULL, 0, 0, WEFT_INJECT);
    struct shared rings = shared_rings();
    require_eq(rings.count, 1);
    ((struct ring_header *)rings.start[0])->call.your_secret[0] ^= 1;
    pair.b->paused = false;
    require_status(await_kind(pair.a, WEFT_EVENT).status, WEFT_ERR_UNREACHABLE);
    require(weft_ep_stats(pair.b->ep)->dropped_packets > 0);
    require_eq(weft_ep_stats(pair.b->ep)->waiting_messages, 0);
}

TEST(lanes, too_small_for_the_senders_packets_give_way_to_a_socket)
{
    struct pair pair = pair_open(NULL, SETTINGS("hw_shm.ring_size=8K", "hw_shm.mtu=1K"));

    pair_greet(&pair);
    exchange(&pair, 30 * KIB);
    exchange(&pair, LARGE);
    require_eq(shared_named("weft-ring").count, 2);
    require_eq(shared_rings().count, 4);
    require_eq(fallback_count(pair.a, NULL, NULL, WEFT_OK), 0);
}

static void greet_and_exec(struct child *parent, void *arg)
{
    struct node *node = node_open(NULL);
    weft_peer_t peer = child_connect(parent, node);

    recv_pattern(node, peer, 8, 1);
    send_pattern(node, peer, 8, 1);
    execlp("sleep", "sleep", "100", NULL);
}

TEST(lanes, a_peer_that_becomes_another_program_is_lost)
{
    struct child child = child_start(greet_and_exec, NULL);
    struct node *node = node_open(NULL);
    weft_peer_t peer = child_connect(&child, node);
    op_t never = start_recv(node, peer, NULL, 0, 2, WEFT_TAGGED);

    require_echo(node, peer, 8, 1);
    await_status(node, never, WEFT_ERR_PEER_LOST);
    child_kill(&child);
}
