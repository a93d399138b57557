/* Processes that fork, end and get killed. */
#include "support.h"

#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/wait.h>

SUITE(lifetimes);

static size_t descriptors_that_survive_exec(void)
{
    size_t count = 0;

    for (int fd = 0; fd < 1024; fd++)
        count += fcntl(fd, F_GETFD) == 0;
    return count;
}

/* What a library's destructor does when a forked child calls exit(). */
static void close_inherited(struct child *parent, void *arg)
{
    struct node *node = arg;
    struct weft_region *region;

    require_status(weft_region_open(node->context, NULL, 0, 0, &region), WEFT_ERR_INVALID);
    require_ok(weft_ep_close(node->ep));
    require_ok(weft_context_close(node->context));
}

static void require_forking_harms_nothing(const char *const *settings)
{
    size_t inheritable = descriptors_that_survive_exec();
    struct pair pair = pair_on(route_named("longread"), settings, settings);
    uint8_t *source, *target = test_alloc(LARGE);

    require_ok(weft_buffer_alloc(pair.a->context, LARGE, (void **)&source));
    pattern_fill(source, LARGE, 1);
    op_t send = start_send(pair.a, pair.to_b, source, LARGE, 1, WEFT_TAGGED);
    await_arrival(pair.b, 1);
    require_eq(descriptors_that_survive_exec(), inheritable);

    require_eq(system("exit 0"), 0);
    struct child child = child_start(close_inherited, pair.a);
    child_join(&child);

    await_ok(pair.b, start_recv(pair.b, pair.to_a, target, LARGE, 1, WEFT_TAGGED));
    await_ok(pair.a, send);
    require_pattern(target, LARGE, 1);
    require_eq(fallback_count(pair.a, NULL, NULL, WEFT_OK), 0);
    exchange(&pair, 100);
    require_quiet(&pair);

    struct node *late = node_open(settings);
    exchange(&(struct pair){late, pair.a, node_connect(late, pair.a), WEFT_ANY_PEER}, 100);
}

TEST(lifetimes, forking_with_a_read_in_flight_harms_nothing)
{
    require_forking_harms_nothing(NULL);
}

TEST(lifetimes, nor_does_it_over_tcp)
{
    require_forking_harms_nothing(SETTINGS("weft.hardware=hw_tcp"));
}

#define LAST_WORDS 50

/* Leaves a child that keeps every descriptor open until the test hangs up. */
static void leave_an_heir(const struct child *parent)
{
    char byte;

    if (fork() == 0)
        _exit(read(parent->fd, &byte, 1) != 0);
}

static void speak_and_die(struct child *parent, void *with_heir)
{
    struct node *node = node_open(NULL);
    weft_peer_t peer = child_connect(parent, node);

    child_barrier(parent);
    for (int i = 0; i < LAST_WORDS; i++)
        send_pattern(node, peer, 100, i);
    if (with_heir)
        leave_an_heir(parent);
    raise(SIGKILL);
}

static void require_last_words(bool with_heir, bool answer_first)
{
    struct child child = child_start(speak_and_die, with_heir ? &with_heir : NULL);
    struct node *node = node_open(NULL);
    weft_peer_t peer = child_connect(&child, node);
    op_t recvs[LAST_WORDS + 1];
    char got[LAST_WORDS + 1][100];

    test_case("with an heir: %d; answering first: %d", with_heir, answer_first);
    for (int i = 0; i <= LAST_WORDS; i++)
        recvs[i] = start_recv(node, peer, got[i], sizeof(got[i]), i, WEFT_TAGGED);
    node->paused = true;
    child_barrier(&child);
    require(waitpid(child.pid, NULL, 0) == child.pid);
    if (answer_first)
        start_send(node, peer, "", 1, 0, 0);
    node->paused = false;

    for (int i = 0; i < LAST_WORDS; i++) {
        await_ok(node, recvs[i]);
        require_pattern(got[i], sizeof(got[i]), i);
    }
    int status = await(node, recvs[LAST_WORDS]).status;
    require(status == WEFT_ERR_NO_HANDSHAKE || status == WEFT_ERR_PEER_LOST, "%d", status);
    close(child.fd);
    node_close(node);
}

TEST(lifetimes, what_a_peer_sent_before_it_was_accepted_outlives_it)
{
    for (int variant = 0; variant < 4; variant++)
        require_last_words(variant & 1, variant & 2);
}

static void greet_and_die(struct child *parent, void *arg)
{
    struct node *node = node_open(NULL);
    weft_peer_t peer = child_connect(parent, node);

    recv_pattern(node, peer, 8, 1);
    send_pattern(node, peer, 8, 1);
    child_barrier(parent);
    leave_an_heir(parent);
    raise(SIGKILL);
}

TEST(lifetimes, a_death_wakes_a_sleeper_though_a_child_holds_the_sockets)
{
    struct child child = child_start(greet_and_die, NULL);
    struct node *node = node_open(NULL);
    weft_peer_t peer = child_connect(&child, node);

    require_echo(node, peer, 8, 1);
    op_t recv = start_recv(node, peer, NULL, 0, 0, 0);
    child_tell(&child, "", 1);
    require(weft_ep_wait(node->ep, PATIENCE_MS) > 0);
    await_status(node, recv, WEFT_ERR_PEER_LOST);
    require(waitpid(child.pid, NULL, 0) == child.pid);
}

TEST(lifetimes, closing_is_noticed_though_a_child_holds_the_sockets)
{
    struct pair pair = pair_open(NULL, NULL);
    struct node *late = node_open(NULL);
    weft_peer_t closed = node_connect(late, pair.a);

    pair_greet(&pair);
    struct child heir = child_start(wait_to_be_killed, NULL);
    op_t recv = start_recv(pair.b, pair.to_a, NULL, 0, 0, 0);
    node_close_ep(pair.a);
    await_status(pair.b, recv, WEFT_ERR_PEER_LOST);
    await_status(late, start_send(late, closed, "", 1, 0, 0), WEFT_ERR_UNREACHABLE);
    child_kill(&heir);
}

static size_t entries_in(const char *path)
{
    DIR *directory = opendir(path);
    size_t count = 0;

    require(directory);
    while (readdir(directory))
        count++;
    closedir(directory);
    return count - 2;
}

static void flood(struct child *parent, void *arg)
{
    struct node *node = node_open(NULL);
    weft_peer_t peer;

    require_ok(weft_peer_insert(node->ep, arg, NULL, &peer));
    child_tell(parent, "", 1);
    for (size_t length = 1;; length = length * 5 % LARGE)
        send_pattern(node, peer, length, 1);
}

static void kill_a_hundred_peers(struct child *parent, void *arg)
{
    require(unshare(CLONE_NEWNS) == 0 && mount("none", "/", "none", MS_REC | MS_PRIVATE, "") == 0);
    require(mount("none", "/dev/shm", "tmpfs", 0, "size=1m") == 0);
    struct node *node = node_open(NULL);
    size_t descriptors = descriptor_count();
    void *target = test_alloc(LARGE);

    for (int i = 0; i < 2000; i++)
        start_recv(node, WEFT_ANY_PEER, target, LARGE, 1, WEFT_TAGGED);
    for (int i = 0; i < 100; i++) {
        struct child peer = child_start(flood, &node->address);
        char ready;

        if (i % 4)
            child_hear(&peer, &ready, 1);
        for (int round = 0; round < i % 25; round++) {
            usleep(50);
            pump();
        }
        child_kill(&peer);
    }
    settle();
    pump_until(descriptor_count() == descriptors && shared_rings().count == 0);
    require(weft_ep_stats(node->ep)->messages_received > 0);
    require_eq(shared_named("weft-keys").count, 1);
    require_eq(entries_in("/dev/shm"), 0);
}

TEST(lifetimes, killed_peers_leave_nothing_behind_and_need_no_dev_shm)
{
    need_namespaces(CLONE_NEWNS);
    struct child child = child_start(kill_a_hundred_peers, NULL);
    child_join(&child);
}
