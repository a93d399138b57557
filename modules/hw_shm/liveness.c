/* Noticing that a peer has ended without a word.
 *
 * A lane has no socket to hang up, and a socket stays open while a forked child has it. So one
 * descriptor watches each process that peers live in. Slow rounds over all peers, a few at a time,
 * find what that misses: an exec, a lost wake-up, or a process that no descriptor was spared for.
 */
#include "shm.h"
#include <stdlib.h>

#define ROUND_INTERVAL_NS (500 * MILLISECOND_NS)
#define PEERS_PER_ROUND 32

struct process {
    struct watch watch;
    struct keyed_node by_pid;
    struct list peers;
};

/* ---- Processes ---- */

void liveness_forget(struct peer *peer)
{
    struct process *process = peer->process;

    peer->process = NULL;
    list_remove(&peer->of_process);
    if (!process || !list_empty(&process->peers))
        return;
    keyed_remove(&peer->port->processes, &process->by_pid);
    watch_close(&process->watch);
    free(process);
}

static void process_ended(struct watch *watch, uint32_t happened)
{
    struct process *process = container_of(watch, struct process, watch);
    struct list peers;

    list_init(&peers);
    list_splice(&peers, &process->peers);
    for (struct peer *peer; (peer = list_first(&peers, struct peer, of_process));) {
        if (peer->of_process.next != &peers)
            peer->process = NULL; /* the last one frees it */
        liveness_forget(peer);
        peer_dead(peer);
    }
}

/* The last quarter of the descriptors is left to those who cannot do without. They are handed out
 * lowest first, so a new one's number shows how many are taken. */
static bool can_spare(struct port *port, int fd)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) || (rlim_t)fd < limit.rlim_cur / 4 * 3)
        return true;
    if (!port->told_of_rounds)
        weft_log(port_module(port), WEFT_LOG_NOTICE,
                 "the death of a new peer may take seconds to show, since few of the %llu "
                 "descriptors are left; raise `ulimit -n`",
                 (unsigned long long)limit.rlim_cur);
    port->told_of_rounds = true;
    return false;
}

/* Takes the descriptor. */
static struct process *process_watch(struct port *port, int fd, struct key key)
{
    struct process *process = can_spare(port, fd) ? malloc(sizeof(*process)) : NULL;

    if (process)
        watch_init(&process->watch, &port->events, fd, process_ended);
    if (!process || !watch_want(&process->watch, EPOLLIN)) {
        close(fd);
        free(process);
        return NULL;
    }
    list_init(&process->peers);
    keyed_append(&port->processes, &process->by_pid, key);
    return process;
}

/* NULL also if the one that had this PID has ended, since it may be another's by now. */
static struct process *process_find(struct port *port, struct key key)
{
    struct keyed_node *node = keyed_first(&port->processes, key);
    struct process *process = node ? container_of(node, struct process, by_pid) : NULL;

    if (!process || !is_readable(process->watch.fd))
        return process;
    process_ended(&process->watch, EPOLLIN);
    return NULL;
}

void liveness_watch(struct peer *peer, pid_t pid, int socket)
{
    struct port *port = peer->port;
    /* Processes that have no PID here cannot be told from each other. */
    struct key key = {pid > 0 ? 0 : peer->number, pid};

    peer->pid = pid;
    liveness_start_rounds(port);
    if (peer->process || peer->state != PEER_ALIVE || pid == getpid())
        return;
    if (port->shm->names_ptracer && pid > 0)
        yama_admit(pid);
    peer->process = process_find(port, key);
    if (!peer->process) {
        int fd = process_open(pid, socket);

        if (fd >= 0)
            peer->process = process_watch(port, fd, key);
        else if (errno == ESRCH)
            peer_dead(peer);
    }
    if (peer->process)
        list_append(&peer->process->peers, &peer->of_process);
}

/* ---- Rounds ---- */

/* Connecting a datagram socket tells whether the name is bound, and disturbs nobody. */
bool endpoint_has_ended(int probe, const uint8_t name[NAME_SIZE], pid_t pid)
{
    struct socket_name wake = socket_name(WAKE_PREFIX, name);

    if (probe >= 0 && connect(probe, (struct sockaddr *)&wake.address, wake.length) &&
        errno == ECONNREFUSED)
        return true;
    return pid > 0 && pid != getpid() && process_is_dead(pid);
}

void liveness_check(struct peer *peer)
{
    if ((peer->inbox && peer_refuses(peer)) ||
        (peer->lane && (lane_flags(peer->port, peer->lane) & LANE_HUNG_UP)))
        peer_gone(peer);
}

static void check_in_round(struct peer *peer, int probe)
{
    liveness_check(peer);
    if (peer->state == PEER_ALIVE &&
        endpoint_has_ended(peer->inbox || peer->lane ? probe : -1, peer->link->identity->name,
                           peer->process ? 0 : peer->pid))
        peer_dead(peer);
}

static void make_round(struct timer *timer)
{
    struct port *port = container_of(timer, struct port, next_round);
    int probe = socket_open(SOCK_DGRAM);
    struct list seen;

    list_init(&seen);
    for (int i = 0; i < PEERS_PER_ROUND && !list_empty(&port->round); i++) {
        struct peer *peer = container_of(port->round.next, struct peer, round);

        list_move(&seen, &peer->round);
        check_in_round(peer, probe);
    }
    list_splice(&port->round, &seen);
    lanes_reclaim(port, PEERS_PER_ROUND, probe);
    if (probe >= 0)
        close(probe);
    huge_pages_review(&port->next_review);
    if (!list_empty(&port->round) || !list_empty(&port->retired))
        liveness_start_rounds(port);
}

void liveness_start_rounds(struct port *port)
{
    if (!timer_is_set(&port->next_round))
        timer_set_in(&port->next_round, ROUND_INTERVAL_NS);
}

void liveness_init(struct port *port)
{
    list_init(&port->round);
    timer_init(&port->next_round, &port->events, make_round);
    timer_init(&port->next_review, &port->events, huge_pages_review);
}
