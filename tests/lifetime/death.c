/* Peers that die, and peers that only seem to. */
#include "../suite/suite.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

SUITE(death);

enum {
    HELLO = 1,
    PAYLOAD,
    NEVER_SENT
};

struct scene {
    const struct route *route;
    bool victim_starts;
};

/* What each side shows the other. */
struct card {
    char name[64];
    struct weft_remote window;
};

struct actor {
    struct node *node;
    weft_peer_t other;
    struct card others_card;
    struct window window;
};

static void shake_hands(struct node *node, weft_peer_t other)
{
    op_t recv = start_recv(node, other, NULL, 0, HELLO, WEFT_TAGGED);
    await_ok(node, start_send(node, other, NULL, 0, HELLO, WEFT_TAGGED | WEFT_DELIVERY));
    await_ok(node, recv);
}

static void meet(struct actor *actor, struct child *line)
{
    struct card card = {.window = actor->window.whole};

    memcpy(card.name, weft_ep_stats(actor->node->ep)->endpoint, sizeof(card.name));
    actor->other = child_connect(line, actor->node);
    shake_hands(actor->node, actor->other);
    child_tell(line, &card, sizeof(card));
    child_hear(line, &actor->others_card, sizeof(card));
}

/* Returns NULL for the target of a one-sided operation, which has nothing to do. */
static op_t play(const struct actor *actor, const struct route *route, bool starts)
{
    static uint64_t previous;
    void *buffer = actor->window.bytes;
    struct weft_remote remote = actor->others_card.window;

    if (!starts)
        return route->kind != WEFT_SEND ? NULL
                                        : start_recv(actor->node, actor->other, buffer,
                                                     route->typical, PAYLOAD, WEFT_TAGGED);
    if (route->kind == WEFT_SEND)
        return start_send(actor->node, actor->other, buffer, route->typical, PAYLOAD,
                          WEFT_TAGGED | WEFT_DELIVERY);
    return start(actor->node,
                 (struct weft_request){.kind = route->kind,
                                       .flags = route->kind == WEFT_WRITE ? WEFT_DELIVERY : 0,
                                       .peer = actor->other,
                                       IOV(buffer, remote.length),
                                       REMOTE(remote),
                                       .datatype = WEFT_UINT64,
                                       .atomic_op = WEFT_ATOMIC_SUM,
                                       .result = route->kind == WEFT_ATOMIC ? &previous : NULL});
}

static struct actor actor_on(const struct route *route)
{
    struct actor actor = {node_on(route, SETTINGS("peer.probe_interval=10ms"))};
    actor.window = window_open(actor.node, route->typical, READ_WRITE);
    return actor;
}

/* Takes one step for each byte from the parent, until it is killed. */
static void victim(struct child *parent, void *arg)
{
    const struct scene *scene = arg;
    struct actor actor = actor_on(scene->route);
    char token;

    meet(&actor, parent);
    for (bool first = true; read(parent->fd, &token, 1) == 1; first = false) {
        if (first)
            play(&actor, scene->route, scene->victim_starts);
        else
            weft_ep_progress(actor.node->ep);
        child_tell(parent, &token, 1);
    }
}

static void require_lost(const struct actor *survivor, struct weft_completion end)
{
    require(end.status == WEFT_ERR_PEER_LOST, "%s", end.error ? end.error : "it succeeded");
    require_eq(end.peer, survivor->other);
    require_text(end.error, survivor->others_card.name);
}

/* Returns whether the survivor's part was over before the victim died. */
static bool kill_after(unsigned steps, struct scene *scene, struct actor *survivor,
                       const struct pair *bystanders)
{
    struct node *node = survivor->node;
    struct child child = child_start(victim, scene);
    char token = 0;

    meet(survivor, &child);
    op_t waiting = start_recv(node, survivor->other, NULL, 0, NEVER_SENT, WEFT_TAGGED);
    op_t op = play(survivor, scene->route, !scene->victim_starts);
    for (unsigned step = 0; step < steps; step++) {
        child_tell(&child, &token, 1);
        require(read(child.fd, &token, 1) == 1);
        weft_ep_progress(node->ep);
    }
    bool over = op ? untaken(node) > 0 : steps >= 4;
    child_kill(&child);

    exchange(bystanders, 1000);
    require_lost(survivor, await(node, waiting));
    struct weft_completion end = op ? await(node, op) : (struct weft_completion){0};
    if (end.status != WEFT_OK)
        require_lost(survivor, end);
    exchange(bystanders, 1000);
    while (untaken(node))
        require_eq(await_next(node).kind, WEFT_EVENT);
    require_ok(weft_peer_remove(node->ep, survivor->other));
    return over;
}

static void kill_at_each_step(const struct route *route)
{
    enum {
        MOST_STEPS = 8
    };
    struct actor survivor = actor_on(route);
    struct node *third = node_open(NULL);
    struct pair bystanders = {third, survivor.node, node_connect(third, survivor.node),
                              node_connect(survivor.node, third)};

    for (int victim_starts = 0; victim_starts < 2; victim_starts++) {
        struct scene scene = {route, victim_starts};
        bool over = false;
        for (unsigned steps = 0; steps <= MOST_STEPS && !over; steps++) {
            test_case("%s, %s killed after %u steps", route->name,
                      victim_starts ? "initiator" : "target", steps);
            over = kill_after(steps, &scene, &survivor, &bystanders);
        }
    }
    require_eq(weft_ep_stats(survivor.node->ep)->operations, 0);
    window_close(&survivor.window);
    pair_close(&bystanders);
}

TEST(death, at_each_step_of_a_send)
{
    each_route (route, WEFT_SEND)
        kill_at_each_step(route);
}

TEST(death, at_each_step_of_a_write)
{
    each_route (route, WEFT_WRITE)
        kill_at_each_step(route);
}

TEST(death, at_each_step_of_a_read)
{
    each_route (route, WEFT_READ)
        kill_at_each_step(route);
}

TEST(death, at_each_step_of_an_atomic)
{
    kill_at_each_step(&(struct route){"atomic", WEFT_ATOMIC, .typical = sizeof(uint64_t)});
}

TEST(death, before_any_contact_makes_the_peer_unreachable)
{
    struct pair pair = pair_open(NULL, NULL);

    node_close_ep(pair.b);
    op_t recv = start_recv(pair.a, pair.to_b, NULL, 0, 0, 0);
    op_t send = start_send(pair.a, pair.to_b, "x", 1, 0, WEFT_DELIVERY);
    await_status(pair.a, send, WEFT_ERR_UNREACHABLE);
    await_status(pair.a, recv, WEFT_ERR_UNREACHABLE);
}

/* Nothing is ever sent to it, so only a probe can tell. */
TEST(death, ends_a_receive_from_a_peer_that_was_never_spoken_to)
{
    struct pair pair = pair_open(SETTINGS("peer.probe_interval=50ms"), NULL);

    node_close_ep(pair.b);
    await_status(pair.a, start_recv(pair.a, pair.to_b, NULL, 0, 0, 0), WEFT_ERR_UNREACHABLE);
}

/* Few enough for TCP's first window: what a dead sender's kernel still holds may be lost. */
enum {
    LAST_WORDS = 5
};

static void speak_and_die(struct child *parent, void *unused)
{
    struct node *node = node_open(NULL);
    weft_peer_t peer = child_connect(parent, node);

    shake_hands(node, peer);
    child_barrier(parent);
    for (uint64_t i = 0; i < LAST_WORDS; i++)
        await_ok(node, start_send(node, peer, &i, sizeof(i), PAYLOAD, WEFT_TAGGED));
    raise(SIGKILL);
}

TEST(death, comes_after_the_last_words)
{
    struct child child = child_start(speak_and_die, NULL);
    struct node *node = node_open(NULL);
    weft_peer_t peer = child_connect(&child, node);
    uint64_t words[LAST_WORDS + 1];
    op_t recvs[LAST_WORDS + 1];

    shake_hands(node, peer);
    for (size_t i = 0; i <= LAST_WORDS; i++)
        recvs[i] = start_recv(node, peer, &words[i], sizeof(*words), PAYLOAD, WEFT_TAGGED);
    child_barrier(&child);
    require(waitid(P_PID, (id_t)child.pid, &(siginfo_t){0}, WEXITED | WNOWAIT) == 0);
    /* Writing to the dead must neither raise SIGPIPE nor cut the reading short. */
    for (int i = 0; i < 3; i++)
        weft_send(node->ep, peer, "x", 1, 0, 0, WEFT_INJECT, NULL);
    for (size_t i = 0; i < LAST_WORDS; i++) {
        await_ok(node, recvs[i]);
        require_eq(words[i], i);
    }
    await_status(node, recvs[LAST_WORDS], WEFT_ERR_PEER_LOST);
    child_kill(&child);
}

enum {
    BACKLOG = 2000,
    BACKLOG_LENGTH = 8000
};

static void stop_then_receive(struct child *parent, void *unused)
{
    struct node *node = node_open(NULL);
    weft_peer_t peer = child_connect(parent, node);
    void *bytes = test_alloc(BACKLOG_LENGTH);

    shake_hands(node, peer);
    child_barrier(parent);
    raise(SIGSTOP);
    for (uint64_t i = 0; i < BACKLOG; i++) {
        op_t recv = start_recv(node, peer, bytes, BACKLOG_LENGTH, i, WEFT_TAGGED);
        await_ok(node, recv);
        require_pattern(bytes, BACKLOG_LENGTH, 4);
    }
    await_ok(node, start_send(node, peer, NULL, 0, 0, WEFT_DELIVERY));
    child_barrier(parent);
}

TEST(death, is_not_what_a_pause_is)
{
    struct child child = child_start(stop_then_receive, NULL);
    struct pair others = pair_open(SETTINGS("peer.probe_interval=20ms", "hw_tcp.timeout=1s"), NULL);
    struct node *node = others.a;
    weft_peer_t paused = child_connect(&child, node);
    void *bytes = pattern_alloc(BACKLOG_LENGTH, 4);
    op_t sends[BACKLOG];

    shake_hands(node, paused);
    child_barrier(&child);
    require(waitpid(child.pid, NULL, WUNTRACED) == child.pid);
    op_t reply = start_recv(node, paused, NULL, 0, 0, 0);
    for (uint64_t i = 0; i < BACKLOG; i++)
        sends[i] = start_send(node, paused, bytes, BACKLOG_LENGTH, i, WEFT_TAGGED);
    for (uint64_t end = now_ms() + 2000; now_ms() < end; weft_ep_wait(node->ep, 100))
        exchange(&others, 100000);

    require(kill(child.pid, SIGCONT) == 0);
    for (size_t i = 0; i < BACKLOG; i++)
        await_ok(node, sends[i]);
    await_ok(node, reply);
    child_barrier(&child);
    child_join(&child);
}
