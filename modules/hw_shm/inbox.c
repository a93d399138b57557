/* A port's inbox, from its owner's side: answering the doorbell, admitting new lanes, and freeing
 * those that both sides are done with. */
#include "shm.h"
#include <stdlib.h>
#include <sys/mman.h>

static struct key lane_key(uint32_t index)
{
    return (struct key){0, index};
}

static off_t offset_of(const struct port *port, uint32_t index)
{
    return (off_t)lane_offset(port->shm->ring_capacity, index);
}

uint32_t lane_flags(const struct port *port, const struct lane *lane)
{
    return atomic_load(&port->inbox->lanes[lane->index].flags);
}

/* ---- The doorbell ---- */

static void note_call(struct port *port, uint32_t index, struct list *fresh)
{
    struct lane *lane = calloc(1, sizeof(*lane));

    if (!lane) {
        atomic_fetch_or(&port->inbox->lanes[index].flags, LANE_REFUSED);
        return;
    }
    lane->index = index;
    keyed_append(&port->lanes, &lane->by_index, lane_key(index));
    list_append(fresh->next, &lane->node); /* the stack has the newest on top */
}

/* Never calls the core. */
static void collect(struct port *port)
{
    uint32_t top = atomic_exchange(port->doorbell, 0);
    struct list fresh;

    list_init(&fresh);
    for (uint32_t left = port->lane_count; left && top - 1 < port->lane_count; left--) {
        struct keyed_node *known = keyed_first(&port->lanes, lane_key(top - 1));
        struct peer *peer = known ? container_of(known, struct lane, by_index)->peer : NULL;

        if (peer)
            poll_start(peer);
        else if (!known)
            note_call(port, top - 1, &fresh);
        top = atomic_load_explicit(&port->inbox->lanes[top - 1].below, memory_order_relaxed);
    }
    list_splice(&port->calls, &fresh);
}

bool inbox_has_calls(const struct port *port)
{
    return atomic_load(port->doorbell) || !list_empty(&port->calls);
}

/* ---- Ending a lane ---- */

void lane_refuse(struct port *port, const struct lane *lane, bool wake)
{
    uint32_t flags = LANE_REFUSED | (port->public->closing ? LANE_FOR_GOOD : 0);
    uint32_t before = atomic_fetch_or(&port->inbox->lanes[lane->index].flags, flags);

    if (wake && !(before & (LANE_REFUSED | LANE_HUNG_UP)))
        port_wake(port, lane->name, true);
}

static void release_pages(const struct port *port, const struct lane *lane, uint64_t kept)
{
    off_t start = offset_of(port, lane->index) + (off_t)kept;

    fallocate(port->inbox_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, start,
              offset_of(port, lane->index + 1) - start);
}

static void forget(struct port *port, struct lane *lane)
{
    keyed_remove(&port->lanes, &lane->by_index);
    list_remove(&lane->node);
    free(lane);
}

/* Its sender's last ring may still be on the stack, where it would pass for a new call. */
static void lane_free(struct port *port, struct lane *lane)
{
    collect(port);
    if (!list_empty(&port->calls))
        timer_set(&port->admission, 0);
    release_pages(port, lane, 0);
    atomic_store(&port->inbox->lanes[lane->index].flags, 0);
    forget(port, lane);
}

void lane_retire(struct port *port, struct lane *lane)
{
    lane->peer = NULL;
    list_move(&port->retired, &lane->node);
    if ((lane_flags(port, lane) & LANE_RELEASED) || endpoint_has_ended(-1, lane->name, lane->pid)) {
        lane_free(port, lane);
        return;
    }
    /* The sender still reads the header, whose tail must stay right. */
    release_pages(port, lane, round_up(RING_HEADER_SIZE, getpagesize()));
    liveness_start_rounds(port);
}

void lanes_reclaim(struct port *port, unsigned count, int probe)
{
    struct list kept;

    list_init(&kept);
    for (struct lane *lane; count-- && (lane = list_first(&port->retired, struct lane, node));) {
        list_move(&kept, &lane->node);
        if ((lane_flags(port, lane) & LANE_RELEASED) ||
            endpoint_has_ended(probe, lane->name, lane->pid))
            lane_free(port, lane);
    }
    list_splice(&port->retired, &kept);
}

/* ---- Admitting ---- */

static bool read_call(const struct port *port, struct lane *lane, struct call *call)
{
    off_t offset = offset_of(port, lane->index) + (off_t)offsetof(struct ring_header, call);

    if (pread(port->inbox_fd, call, sizeof(*call), offset) != sizeof(*call))
        return false;
    lane->link = call->link;
    lane->pid = call->pid;
    memcpy(lane->name, call->name, NAME_SIZE);
    return knows_secret(port, call->your_secret) && call->address_length <= WEFT_MAX_ADDRESS &&
           call->ring_capacity <= port->shm->ring_capacity;
}

static bool answers_closed_link(const struct port *port, const struct call *call)
{
    const struct peer *peer = peer_named(port, call->name);

    return call->answers && (!peer || peer->number != call->answers);
}

static void take_over(struct peer *peer, struct lane *lane, const struct ring *ring)
{
    struct port *port = peer->port;
    struct call *call = &ring->header->call;

    explicit_bzero(call->your_secret, sizeof(call->your_secret));
    explicit_bzero(call->address, sizeof(call->address));
    list_remove(&lane->node);
    lane->peer = peer;
    peer->lane = lane;
    peer->in = *ring;
    peer->answered = true;
    poll_start(peer);

    /* Either this side sees that the call is over, and says nothing more, or the caller sees that
     * our ring answers a link that it has closed. */
    if (peer->inbox)
        atomic_store(&peer->out.header->call.answers, lane->link);
    if (atomic_fetch_or(&port->inbox->lanes[lane->index].flags, LANE_ADMITTED) & LANE_HUNG_UP)
        peer_gone(peer);
    liveness_watch(peer, lane->pid, -1);
}

/* Returns 0 or an errno. EBUSY: the sender's last link has yet to close. */
static int admit(struct port *port, struct lane *lane, const struct call *call)
{
    struct ring ring = {.socket.fd = -1};
    struct peer *peer;

    if (answers_closed_link(port, call))
        return ESTALE;

    int error = ring_open_in(&ring, port->shm, port->inbox_fd, offset_of(port, lane->index),
                             call->ring_capacity);

    if (!error)
        error = admit_find(port, call->address, call->address_length, &peer);
    if (!error) {
        bool refuses = peer_refuses(peer);
        bool over = peer->dead || (lane_flags(port, lane) & LANE_HUNG_UP);

        /* One that names this link belongs to it, whatever else has happened. */
        error = admit_later(peer, refuses, over || call->answers) ? EBUSY : 0;
    }
    if (error)
        ring_unmap(&ring);
    else
        take_over(peer, lane, &ring);
    return error;
}

/* Returns false if the call has to wait. */
static bool answer(struct port *port, struct lane *lane)
{
    struct call call;
    int error = read_call(port, lane, &call) ? admit(port, lane, &call) : EPROTO;

    if (!error)
        return true;
    if (error == EBUSY || port_waits_out(port, error, &lane->short_since_ns))
        return false;
    if (is_shortage(error))
        admit_fail(port, call.address, call.address_length, error);
    else if (error != ESTALE)
        weft_port_drop(port->public);
    lane_refuse(port, lane, true);
    lane_retire(port, lane);
    return true;
}

void inbox_answer(struct port *port)
{
    struct list waiting;

    if (!port->inbox)
        return;
    collect(port);
    list_init(&waiting);
    for (struct lane *lane; (lane = list_first(&port->calls, struct lane, node));)
        if (!answer(port, lane))
            list_move(&waiting, &lane->node);
    if (!list_empty(&waiting))
        timer_set_in(&port->admission, RETRY_NS);
    list_splice(&port->calls, &waiting);
}

static void admission_due(struct timer *timer)
{
    inbox_answer(container_of(timer, struct port, admission));
}

/* ---- Opening and closing ---- */

/* Takes the descriptor. Returns its copy in a place where callers look, or -1 with errno set. */
static int move_into_place(int fd, const uint8_t name[NAME_SIZE])
{
    int moved = -1;

    for (uint8_t attempt = 0; moved < 0 && attempt < INBOX_PLACES; attempt++) {
        int place = inbox_place(name, attempt);

        if (place == fd)
            return fd;
        moved = fcntl(fd, F_DUPFD_CLOEXEC, place);
        if (moved >= 0 && moved != place) {
            close(moved);
            moved = -1;
        }
    }
    close(fd);
    errno = EMFILE;
    return moved;
}

/* Returns 0 or an errno. */
static int create(struct port *port)
{
    const struct shm *shm = port->shm;
    const uint8_t *name = port->public->identity->name;
    char label[sizeof(INBOX_PREFIX) + 2 * NAME_SIZE];
    struct stat table;

    for (port->lane_count = MAX_LANES; port->lane_count > 1; port->lane_count /= 2)
        if ((uint64_t)offset_of(port, port->lane_count) <= largest_file())
            break;
    write_name(label, INBOX_PREFIX, name);

    int fd = sealed_file_create(label, offset_of(port, port->lane_count));

    port->inbox_fd = fd < 0 ? -1 : move_into_place(fd, name);
    if (port->inbox_fd < 0 || fstat(shm->table_fd, &table))
        return errno;

    struct inbox *inbox = sealed_file_map(port->inbox_fd, 0, sizeof(*inbox));

    if (!inbox)
        return errno;
    inbox->pid_namespace = port->pid_namespace;
    inbox->nonce = *shm->nonce;
    inbox->nonce_address = (uintptr_t)shm->nonce;
    inbox->table_inode = table.st_ino;
    inbox->table_fd = shm->cross_memory ? shm->table_fd : -1;
    inbox->lane_count = port->lane_count;
    inbox->ring_capacity = shm->ring_capacity;
    inbox->magic = INBOX_MAGIC;
    port->inbox = inbox;
    port->doorbell = &inbox->doorbell;
    return 0;
}

int inbox_open(struct port *port)
{
    static _Atomic uint32_t silent;
    struct stat pid_namespace;
    char text[ERROR_TEXT_SIZE];

    port->doorbell = &silent;
    timer_init(&port->admission, &port->events, admission_due);
    if (!port->shm->uses_inboxes || stat("/proc/self/ns/pid", &pid_namespace))
        return 0;
    port->pid_namespace = pid_namespace.st_ino;

    int error = create(port);

    /* Sockets do the same job, as long as the peers are few. */
    if (error && error != ENOMEM)
        weft_log(port_module(port), WEFT_LOG_NOTICE,
                 "the endpoint has no inbox, so each peer takes descriptors: %s",
                 shortage_explain(error, text));
    return error == ENOMEM ? error : 0;
}

void inbox_close(struct port *port)
{
    struct call call;

    if (port->inbox) {
        /* A sender rings and then looks at this, so one of the two sides sees the other. */
        atomic_store(&port->inbox->closed, true);
        collect(port);
        weft_list_each_safe (node, &port->calls) {
            struct lane *lane = container_of(node, struct lane, node);

            lane_refuse(port, lane, read_call(port, lane, &call));
            forget(port, lane);
        }
        weft_list_each_safe (node, &port->retired)
            forget(port, container_of(node, struct lane, node));
        munmap(port->inbox, sizeof(*port->inbox));
    }
    if (port->inbox_fd >= 0)
        close(port->inbox_fd);
}
