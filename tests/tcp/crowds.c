/* Many true callers, some of them busy, and processes that are short of descriptors. */
#include "raw.h"

#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

SUITE(crowds);

static void limit_descriptors(rlim_t count)
{
    struct rlimit limit;

    require(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    require(setrlimit(RLIMIT_NOFILE, &(struct rlimit){count, limit.rlim_max}) == 0);
}

static struct node *client_of(struct node *owner, const struct weft_address *server)
{
    struct node *client = node_open_beside(owner);
    weft_peer_t peer;

    require_ok(weft_peer_insert(client->ep, server, NULL, &peer));
    start_send(client, peer, NULL, 0, 0, WEFT_DELIVERY);
    return client;
}

static struct node *server_open(struct child *parent, rlim_t limit, int clients)
{
    limit_descriptors(limit);
    struct node *node = node_open(NULL);

    for (int i = 0; i < clients; i++)
        start_recv(node, WEFT_ANY_PEER, NULL, 0, 0, 0);
    child_tell(parent, &node->address, sizeof(node->address));
    return node;
}

/* With 64 descriptors, it has seats for 16 strangers. */
static void serve_strangers(struct child *parent, void *unused)
{
    server_open(parent, 64, 0);
    child_barrier(parent);
}

TEST(crowds, the_first_callers_keep_their_seats_while_later_ones_give_way)
{
    struct child server = child_start(serve_strangers, NULL);
    struct weft_address address;
    int callers[24];

    child_hear(&server, &address, sizeof(address));
    for (size_t i = 0; i < COUNT(callers); i++)
        callers[i] = raw_connect(&address);
    raw_receive(callers[23], &(struct challenge){0}, sizeof(struct challenge));
    for (size_t i = 0; i < COUNT(callers); i++)
        require_eq(raw_ended(callers[i]), i >= 8 && i < 16);
    child_barrier(&server);
    child_join(&server);
}

static void serve_without_descriptors(struct child *parent, void *unused)
{
    struct node *node = server_open(parent, 64, 1);
    clock_t before = clock();

    while (dup(STDERR_FILENO) >= 0)
        continue;
    child_tell(parent, "", 1);
    for (char token; recv(parent->fd, &token, 1, MSG_DONTWAIT) != 1;)
        weft_ep_wait(node->ep, 50);
    require(clock() - before < CLOCKS_PER_SEC, "it spins at the limit");
    require_eq(log_count(node, "limit of 64"), 1);
    for (int fd = 48; fd < 64; fd++)
        close(fd);
}

TEST(crowds, a_server_that_stays_out_of_descriptors_tells_its_callers)
{
    struct child server = child_start(serve_without_descriptors, NULL);
    struct node *owner = node_open(SETTINGS("peer.reconnect_timeout=0"));
    struct weft_address address;

    child_hear(&server, &address, sizeof(address));
    child_hear(&server, &(char){0}, 1);
    struct weft_completion end = await_next(client_of(owner, &address));
    require_status(end.status, WEFT_ERR_UNREACHABLE);
    require_text(end.error, "the process there has reached its limit of open descriptors");
    child_tell(&server, "", 1);
    child_join(&server);
}

#define CALLED 64

static void call_all(struct child *parent, void *addresses)
{
    require(close_range(3, parent->fd - 1, 0) == 0);
    limit_descriptors(CALLED);
    struct node *node = node_open(NULL);
    uint64_t began_ms = now_ms();
    weft_peer_t peer;

    for (int i = 0; i < CALLED; i++) {
        require_ok(weft_peer_insert(node->ep, (struct weft_address *)addresses + i, NULL, &peer));
        start_send(node, peer, NULL, 0, 0, WEFT_DELIVERY);
    }
    pump();
    /* After a second with no answer, calls may take the rest. */
    int spare = dup(STDERR_FILENO);
    require(spare >= 0 || now_ms() - began_ms >= 900, "it could not answer a call");
    close(spare);
    child_tell(parent, "", 1);
    for (int i = 0; i < CALLED; i++)
        require_ok(await_next(node).status);
}

TEST(crowds, calls_leave_descriptors_for_answering_others)
{
    struct node *nodes[CALLED];
    struct weft_address addresses[CALLED];

    for (int i = 0; i < CALLED; i++) {
        nodes[i] = i ? node_open_beside(nodes[0]) : node_open(NULL);
        addresses[i] = nodes[i]->address;
        start_recv(nodes[i], WEFT_ANY_PEER, NULL, 0, 0, 0);
    }
    struct child caller = child_start(call_all, addresses);

    require_eq(recv(caller.fd, &(char){0}, 1, 0), 1); /* with no progress, so none is answered */
    child_join(&caller);
}

static void talk_with_no_standard_streams(struct child *parent, void *unused)
{
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        close(fd);
    struct pair pair = pair_open(NULL, NULL);
    weft_peer_t self = node_connect(pair.a, pair.a);

    exchange(&pair, 1000);
    exchange(&(struct pair){pair.a, pair.a, self, self}, 1000);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        require(isfdtype(fd, S_IFSOCK) != 1);
}

TEST(crowds, no_socket_takes_the_place_of_a_closed_standard_stream)
{
    struct child child = child_start(talk_with_no_standard_streams, NULL);
    child_join(&child);
}
