/* A lane of a peer's inbox, from its sender's side. All of it works while the peer computes, and
 * holds no descriptor. What is in the lane belongs to the peer, and outlives this process. */
#include "shm.h"
#include <sys/mman.h>

#define PATH_SIZE 48

static void descriptor_path(char path[PATH_SIZE], pid_t pid, int number)
{
    snprintf(path, PATH_SIZE, "/proc/%d/fd/%d", pid, number);
}

static int open_path(const char *path)
{
    return descriptor_lift(open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
}

/* Nothing is opened that does not bear the peer's name. -1, with errno set, on failure. */
static int open_inbox(pid_t pid, const uint8_t name[NAME_SIZE])
{
    char wanted[80], found[sizeof(wanted)], path[PATH_SIZE];
    ssize_t length = write_name(wanted, "/memfd:" INBOX_PREFIX, name) - wanted;

    for (uint8_t attempt = 0; attempt < INBOX_PLACES; attempt++) {
        descriptor_path(path, pid, inbox_place(name, attempt));

        ssize_t got = readlink(path, found, sizeof(found));

        if (got >= length && memcmp(found, wanted, length) == 0)
            return open_path(path);
        if (got < 0 && errno != ENOENT)
            return -1;
    }
    errno = ENOENT;
    return -1;
}

static bool take_lane(struct inbox *inbox, uint32_t *lane)
{
    uint32_t count = inbox->lane_count;

    for (uint32_t tries = count <= MAX_LANES ? count : 0; tries; tries--) {
        uint32_t vacant = 0;

        *lane = atomic_fetch_add(&inbox->next_lane, 1) % count;
        if (atomic_compare_exchange_strong(&inbox->lanes[*lane].flags, &vacant, LANE_TAKEN))
            return true;
    }
    return false;
}

/* Returns 0 or an errno. */
static int open_lane(struct peer *peer, struct inbox *inbox, int file)
{
    const struct shm *shm = peer->port->shm;
    uint32_t most = inbox->ring_capacity;
    uint32_t capacity = shm->ring_capacity < most ? shm->ring_capacity : most;

    /* Each side's PID must mean the same to the other, and the lane must hold our largest packet.
     */
    if (inbox->magic != INBOX_MAGIC || inbox->pid_namespace != peer->port->pid_namespace ||
        !ring_capacity_is_valid(most) || capacity < frame_size(shm->mtu) + GRANULE ||
        !take_lane(inbox, &peer->out_lane))
        return ENOENT;

    int error = ring_open_out(peer, file, lane_offset(most, peer->out_lane), capacity);

    if (error)
        atomic_store(&inbox->lanes[peer->out_lane].flags, 0);
    return error;
}

static void write_call(const struct peer *peer)
{
    const struct weft_port *public = peer->port->public;
    struct call *call = &peer->out.header->call;

    call->link = peer->number;
    call->answers = peer->lane ? peer->lane->link : 0;
    call->pid = getpid();
    call->ring_capacity = peer->out.mask + 1;
    call->address_length = public->address->length;
    memcpy(call->name, public->identity->name, NAME_SIZE);
    memcpy(call->your_secret, peer->link->identity->secret, WEFT_SECRET_SIZE);
    memcpy(call->address, public->address->bytes, public->address->length);
}

/* Rings work without the table, so a failure here is left for a transfer to report. */
static void learn_memory(struct peer *peer, pid_t pid)
{
    struct peer_memory *memory = &peer->memory;
    int number = peer->inbox->table_fd;
    char path[PATH_SIZE];
    struct stat status;

    memory->my_pid = getpid();
    memory->nonce = peer->inbox->nonce;
    memory->nonce_address = peer->inbox->nonce_address;
    memory->known = true;
    descriptor_path(path, pid, number);
    if (memory->table || number < 0 || !peer->port->shm->cross_memory || stat(path, &status) ||
        status.st_ino != peer->inbox->table_inode)
        return;

    int file = open_path(path);

    if (file >= 0) {
        table_attach(memory, file, number);
        close(file);
    }
}

int visit_begin(struct peer *peer, pid_t pid)
{
    if (!peer->port->pid_namespace || pid <= 0)
        return ENOENT;

    int file = open_inbox(pid, peer->link->identity->name);
    struct inbox *inbox = file < 0 ? NULL : sealed_file_map(file, 0, sizeof(*inbox));
    int error = inbox ? open_lane(peer, inbox, file) : errno;

    if (file >= 0)
        close(file);
    if (error || !inbox) {
        if (inbox)
            munmap(inbox, sizeof(*inbox));
        return is_shortage(error) ? error : ENOENT;
    }
    peer->inbox = inbox;
    write_call(peer);
    learn_memory(peer, pid);
    liveness_watch(peer, pid, -1);
    visit_ring(peer);
    if (!atomic_load(&inbox->closed))
        return 0;
    visit_end(peer);
    return ECONNREFUSED;
}

/* The nap is ended only after the wake-up, so that a sender that stops in between keeps no other
 * from waking the owner. */
void visit_ring(struct peer *peer)
{
    struct inbox *inbox = peer->inbox;
    uint32_t top = atomic_load_explicit(&inbox->doorbell, memory_order_relaxed);

    do
        atomic_store_explicit(&inbox->lanes[peer->out_lane].below, top, memory_order_relaxed);
    while (!atomic_compare_exchange_weak(&inbox->doorbell, &top, peer->out_lane + 1));

    uint32_t nap = atomic_load(&inbox->nap);

    if (nap) {
        port_wake(peer->port, peer->link->identity->name, false);
        atomic_compare_exchange_strong(&inbox->nap, &nap, 0);
    }
}

uint32_t visit_flags(const struct peer *peer)
{
    return atomic_load(&peer->inbox->lanes[peer->out_lane].flags);
}

void visit_end(struct peer *peer)
{
    _Atomic uint32_t *flags = &peer->inbox->lanes[peer->out_lane].flags;

    atomic_fetch_or(flags, LANE_HUNG_UP | (peer->port->public->closing ? LANE_FOR_GOOD : 0));
    ring_send_end(peer);
    ring_close_out(peer);
    atomic_fetch_or(flags, LANE_RELEASED);
    munmap(peer->inbox, sizeof(*peer->inbox));
    peer->inbox = NULL;
}
