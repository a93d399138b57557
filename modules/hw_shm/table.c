/* Registrations. The kernel checks no key, range or right when one process reaches into another,
 * so the owner publishes them and the visitor checks them, holding a pin while it copies.
 *
 * The visitor takes its pin and then reads the key; the owner clears the key and then reads the
 * pins. All four are sequentially consistent, so one of the two always sees the other. */
#include "shm.h"
#include <inttypes.h>
#include <sys/mman.h>

#define REMOTE_ACCESS (WEFT_REMOTE_READABLE | WEFT_REMOTE_WRITABLE)

#define FIRST_WINDOW (16u << 10) /* of a peer's table; keys take the lowest entries first */

#define put(field, value) atomic_store_explicit(&(field), value, memory_order_relaxed)
#define get(field) atomic_load_explicit(&(field), memory_order_relaxed)

/* ---- The owner ---- */

int table_open(struct shm *shm)
{
    shm->table_fd = sealed_file_create("weft-keys", TABLE_SIZE);
    if (shm->table_fd >= 0)
        shm->table = sealed_file_map(shm->table_fd, 0, TABLE_SIZE);
    if (!shm->table)
        return weft_fail(WEFT_ERR_SYSTEM,
                         "cannot make a sparse file of %zu MiB in memory: %s; check `ulimit -a`",
                         TABLE_SIZE >> 20, strerror(errno));
    return WEFT_OK;
}

void table_close(struct shm *shm)
{
    if (shm->table)
        munmap(shm->table, TABLE_SIZE);
    if (shm->table_fd >= 0)
        close(shm->table_fd);
}

static const struct shm *shm_of(const struct weft_device *device)
{
    return device->module->state;
}

static struct table_entry *entry_of(const struct weft_device *device,
                                    const struct weft_registration *registration)
{
    if (!(registration->access & REMOTE_ACCESS))
        return NULL;
    return &shm_of(device)->table[WEFT_KEY_INDEX(registration->key)];
}

int table_publish(struct weft_device *device, struct weft_registration *registration)
{
    struct table_entry *entry = entry_of(device, registration);

    if (!entry)
        return WEFT_OK;
    /* Valgrind cannot see what another process writes here. */
    if (registration->access & WEFT_REMOTE_WRITABLE)
        (void)VALGRIND_MAKE_MEM_DEFINED_IF_ADDRESSABLE(registration->start, registration->length);
    put(entry->start, (uintptr_t)registration->start);
    put(entry->length, registration->length);
    put(entry->access, registration->access);
    put(entry->fd, registration->fd);
    put(entry->fd_id, registration->fd_id);
    put(entry->fd_offset, registration->fd_offset);
    huge_pages_prepare(shm_of(device)->huge_pages, entry);
    atomic_store_explicit(&entry->key, registration->key, memory_order_release);
    return WEFT_OK;
}

int table_withdraw(struct weft_device *device, struct weft_registration *registration)
{
    struct table_entry *entry = entry_of(device, registration);

    if (!entry)
        return WEFT_OK;
    atomic_store(&entry->key, 0);
    for (int i = 0; i < PINS_PER_ENTRY; i++) {
        int32_t pid = atomic_load(&entry->pins[i]);

        if (!pid)
            continue;
        if (pid > 0 && !process_is_dead(pid))
            return WEFT_ERR_AGAIN;
        atomic_compare_exchange_strong(&entry->pins[i], &pid, 0);
    }
    huge_pages_count(shm_of(device)->huge_pages, entry);
    return WEFT_OK;
}

/* ---- The visitor ---- */

int table_attach(struct peer_memory *memory, int file, int number)
{
    struct stat status;

    if (fstat(file, &status) || (size_t)status.st_size < TABLE_SIZE)
        return EPROTO;
    memory->table = sealed_file_map(file, 0, FIRST_WINDOW);
    if (!memory->table)
        return errno;
    memory->table_size = FIRST_WINDOW;
    memory->table_fd = number;
    memory->table_device = status.st_dev;
    memory->table_inode = status.st_ino;
    return 0;
}

void table_detach(struct peer_memory *memory)
{
    if (memory->table)
        munmap(memory->table, memory->table_size);
}

/* Maps as much more of the table as it takes to reach the entry. NULL if it cannot. */
static struct table_entry *reach_entry(struct peer_memory *memory, uint32_t index)
{
    size_t size = memory->table_size;

    while (index >= size / sizeof(struct table_entry))
        size *= 2;
    if (size != memory->table_size) {
        void *table = mremap(memory->table, memory->table_size, size, MREMAP_MAYMOVE);

        if (table == MAP_FAILED)
            return NULL;
        memory->table = table;
        memory->table_size = size;
    }
    return &memory->table[index];
}

bool table_shows_file(struct peer_memory *memory, uint64_t key)
{
    const struct table_entry *entry =
        memory->table ? reach_entry(memory, WEFT_KEY_INDEX(key)) : NULL;

    return entry && get(entry->fd) >= 0 && get(entry->key) == key;
}

static int refuse(const struct weft_remote *range, const char *why)
{
    return weft_fail(WEFT_ERR_ACCESS, "access to %" PRIu64 " bytes at %#" PRIx64 " is refused: %s",
                     range->length, range->address, why);
}

static _Atomic int32_t *take_slot(struct table_entry *entry, int32_t my_pid)
{
    for (int i = 0; i < PINS_PER_ENTRY; i++) {
        int32_t vacant = 0;

        if (atomic_compare_exchange_strong(&entry->pins[i], &vacant, my_pid))
            return &entry->pins[i];
    }
    return NULL;
}

static int check(const struct weft_remote *range, uint32_t access, struct pin *pin)
{
    struct table_entry *entry = pin->entry;

    if (!range->key || atomic_load(&entry->key) != range->key)
        return refuse(range, "the key is wrong, or its region is closed");
    uint64_t start = get(entry->start), length = get(entry->length);
    uint64_t offset = range->address - start;
    if (range->address < start || offset > length || range->length > length - offset)
        return refuse(range, "they lie outside the key's region");
    if (access & ~get(entry->access))
        return refuse(range, access == WEFT_REMOTE_WRITABLE ? "the region is not writable"
                                                            : "the region is not readable");
    pin->fd = get(entry->fd);
    pin->fd_id = get(entry->fd_id);
    pin->fd_offset = get(entry->fd_offset) + offset;
    return WEFT_OK;
}

/* Pins hold the owner's PIDs, which mean the same here only if it has this process right. */
static void free_dead_slots(struct table_entry *entry, int32_t my_pid)
{
    if (my_pid != getpid())
        return;
    for (int i = 0; i < PINS_PER_ENTRY; i++) {
        int32_t pid = atomic_load(&entry->pins[i]);

        if (pid < 0 || (pid > 0 && process_is_dead(pid)))
            atomic_compare_exchange_strong(&entry->pins[i], &pid, 0);
    }
}

int table_pin(struct peer_memory *memory, const struct weft_remote *range, uint32_t access,
              struct pin *pin)
{
    pin->entry = reach_entry(memory, WEFT_KEY_INDEX(range->key));
    if (!pin->entry)
        return WEFT_ERR_NO_MEMORY;
    pin->key = range->key;
    pin->slot = take_slot(pin->entry, memory->my_pid);
    if (!pin->slot) {
        free_dead_slots(pin->entry, memory->my_pid);
        return WEFT_ERR_AGAIN;
    }
    int status = check(range, access, pin);
    if (status)
        atomic_store_explicit(pin->slot, 0, memory_order_release);
    return status;
}

void table_note_crossing(const struct pin *pin, size_t length)
{
    pin->entry->access += (uint32_t)(length / CROSSED_UNIT) * CROSSED_ONE;
}

int table_unpin(const struct pin *pin)
{
    /* The owner does not wait for readers before it reuses a buffer, so the bytes count only if
     * the key outlived the copy. */
    atomic_thread_fence(memory_order_acquire);
    bool open = get(pin->entry->key) == pin->key;

    atomic_store_explicit(pin->slot, 0, memory_order_release);
    return open ? WEFT_OK : weft_fail(WEFT_ERR_ACCESS, "the peer closed the region during access");
}
