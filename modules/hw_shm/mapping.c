/* Peers' buffers from weft_buffer_alloc(), mapped here so that a transfer is one plain copy. */
#include "shm.h"
#include <sys/mman.h>

/* With more busy buffers than mappings, replacing them in turn would cost more than it saves. */
#define LOOKUPS_UNTIL_IDLE 4096

static void drop(struct mapping *mapping)
{
    if (mapping->peer)
        munmap(mapping->bytes, mapping->size);
    *mapping = (struct mapping){0};
}

void mappings_drop(struct peer *peer)
{
    for (int i = 0; i < MAX_MAPPINGS; i++)
        if (peer->port->mappings[i].peer == peer)
            drop(&peer->port->mappings[i]);
}

/* /proc may belong to another PID namespace. The right process is the one that has the table. */
static bool holds_table(int directory, const struct peer_memory *memory)
{
    char name[16];
    struct stat file;

    snprintf(name, sizeof(name), "%d", memory->table_fd);
    return fstatat(directory, name, &file, 0) == 0 && file.st_dev == memory->table_device &&
           file.st_ino == memory->table_inode;
}

/* Opens the file only if it lives where the table does: in memory. */
static int open_peer_file(struct peer *peer, int number, struct stat *file)
{
    char name[32];
    int fd = -1;

    snprintf(name, sizeof(name), "/proc/%d/fd", peer->pid);
    int directory = descriptor_lift(open(name, O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (directory < 0) {
        peer->memory.unmappable = errno != EMFILE;
        return -1;
    }
    snprintf(name, sizeof(name), "%d", number);
    peer->memory.unmappable = !holds_table(directory, &peer->memory);
    if (!peer->memory.unmappable && fstatat(directory, name, file, 0) == 0 &&
        file->st_dev == peer->memory.table_device)
        fd = descriptor_lift(openat(directory, name, O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
    close(directory);
    return fd;
}

static struct mapping *map(struct mapping *mapping, struct peer *peer, const struct pin *pin)
{
    struct stat file;
    int fd = open_peer_file(peer, pin->fd, &file);

    if (fd < 0)
        return NULL;
    void *bytes = sealed_file_map(fd, 0, file.st_size);
    close(fd);
    if (!bytes)
        return NULL;
    drop(mapping);
    *mapping = (struct mapping){
        .peer = peer, .fd_id = pin->fd_id, .fd = pin->fd, .bytes = bytes, .size = file.st_size};
    return mapping;
}

static struct mapping *find_or_map(struct peer *peer, const struct pin *pin)
{
    struct port *port = peer->port;
    struct mapping *oldest = port->mappings;

    for (struct mapping *mapping = oldest; mapping < port->mappings + MAX_MAPPINGS; mapping++) {
        if (mapping->peer == peer && mapping->fd == pin->fd) {
            if (mapping->fd_id == pin->fd_id)
                return mapping;
            drop(mapping); /* the number is another file's now, so this one was freed */
        }
        if (mapping->used_at < oldest->used_at)
            oldest = mapping;
    }
    if (oldest->peer && port->mapping_clock - oldest->used_at < LOOKUPS_UNTIL_IDLE)
        return NULL;
    return map(oldest, peer, pin);
}

void *mapping_find(struct peer *peer, const struct pin *pin, uint64_t length)
{
    if (pin->fd < 0 || peer->memory.unmappable)
        return NULL;
    uint64_t now = ++peer->port->mapping_clock;
    struct mapping *mapping = find_or_map(peer, pin);
    if (!mapping || pin->fd_offset > mapping->size || length > mapping->size - pin->fd_offset)
        return NULL;
    mapping->used_at = now;
    return mapping->bytes + pin->fd_offset;
}

/* A refusal is left for the packet that follows to meet, so that the target counts it too. */
void *mapping_enter(struct weft_link *link, const struct weft_remote *range, uint32_t access)
{
    struct peer *peer = link->state;
    struct peer_memory *memory = &peer->memory;
    struct pin *pin = &peer->port->entered;

    if (!table_shows_file(memory, range->key) || peer->state != PEER_ALIVE || peer->pid <= 0 ||
        memory->my_pid <= 0 || !ring_is_empty(&peer->out) || table_pin(memory, range, access, pin))
        return NULL;

    void *bytes = mapping_find(peer, pin, range->length);

    if (!bytes)
        mapping_leave(link);
    return bytes;
}

/* An application's region stays open while it is pinned, so what was done inside counts. */
void mapping_leave(struct weft_link *link)
{
    struct port *port = link->port->state;

    atomic_store_explicit(port->entered.slot, 0, memory_order_release);
}
