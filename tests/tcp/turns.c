/* One endpoint of an ordinary user serves more peers than it may have descriptors. They all stay
 * alive, and none of them makes a call while the others have their turns. */
#include "../suite/suite.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

SUITE(turns);

#define NOBODY 65534
#define MAX_GROUP 125

static size_t groups = 3, group_size = 60;
static rlim_t descriptor_limit = 64;

#define SLEEPY SETTINGS("wait.mode=sleep")

/* Takes the next completion without spinning, since each turn needs the other process to run. */
static struct weft_completion sleep_for_next(struct node *node)
{
    for (uint64_t end = now_ms() + PATIENCE_MS; !untaken(node); weft_ep_wait(node->ep, 100))
        require(now_ms() < end, "after %zu completions", node->completion_count);
    struct weft_completion next = await_next(node);

    require(next.status == WEFT_OK, "%s", next.error);
    return next;
}

static void serve(struct child *parent, void *unused)
{
    struct node *node = node_open(SLEEPY); /* first, since that user may not read the modules */

    require(setrlimit(RLIMIT_NOFILE, &(struct rlimit){descriptor_limit, descriptor_limit}) == 0);
    require(geteuid() != 0 || setuid(NOBODY) == 0 || errno == EINVAL);
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* setuid() has cleared it */
    node = node_open_beside(node);
    child_tell(parent, &node->address, sizeof(node->address));
    for (size_t turn = 0; turn < 2 * groups * group_size; turn++) {
        uint64_t number;

        start_recv(node, WEFT_ANY_PEER, &number, sizeof(number), 0, 0);
        weft_peer_t client = sleep_for_next(node).peer;

        number++;
        start_send(node, client, &number, sizeof(number), 0, 0);
        sleep_for_next(node);
    }
    require(weft_ep_stats(node->ep)->evictions >= groups * group_size);
    require_eq(untaken(node), 0);
    child_barrier(parent);
}

static void take_turn(struct node *client, weft_peer_t server, uint64_t number)
{
    uint64_t answer;

    client->paused = false;
    start_recv(client, WEFT_ANY_PEER, &answer, sizeof(answer), 0, 0);
    start_send(client, server, &number, sizeof(number), 0, 0);
    sleep_for_next(client);
    sleep_for_next(client);
    require_eq(answer, number + 1);
    require_eq(untaken(client), 0);
    client->paused = true;
}

static void wait_for_word(struct child *other)
{
    require(recv(other->fd, &(char){0}, 1, 0) == 1);
}

static void be_clients(struct child *parent, void *address)
{
    struct node *owner = node_open(SLEEPY), *clients[MAX_GROUP];
    weft_peer_t servers[MAX_GROUP];
    const size_t count = group_size;

    for (size_t i = 0; i < count; i++) {
        clients[i] = node_open_beside(owner);
        clients[i]->paused = true;
        require_ok(weft_peer_insert(clients[i]->ep, address, NULL, &servers[i]));
    }
    for (uint64_t visit = 0; visit < 2; visit++) {
        wait_for_word(parent);
        for (size_t i = 0; i < count; i++)
            take_turn(clients[i], servers[i], (uint64_t)getpid() << 32 | i << 8 | visit << 4);
        child_tell(parent, "", 1);
    }
    wait_for_word(parent);
}

TEST(turns, idle_connections_close_and_open_again)
{
    struct weft_address address;

    if (getenv("FULL_PROOF")) {
        group_size = MAX_GROUP;
        groups = 10000 / group_size;
        descriptor_limit = 1024;
    }
    struct child server = child_start(serve, NULL);
    struct child *clients = test_alloc(groups * sizeof(*clients));

    child_hear(&server, &address, sizeof(address));
    for (size_t turn = 0; turn < 2 * groups; turn++) {
        if (turn < groups)
            clients[turn] = child_start(be_clients, &address);
        /* Time for the server to call those that have not acknowledged, who will not answer. */
        if (turn == groups - 1)
            sleep(3);
        child_tell(&clients[turn % groups], "", 1);
        wait_for_word(&clients[turn % groups]);
    }
    child_barrier(&server);
    child_join(&server);
    for (size_t i = 0; i < groups; i++) {
        child_tell(&clients[i], "", 1);
        child_join(&clients[i]);
    }
}
