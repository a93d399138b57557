/* Every way for an address to come to mean other pages. The new bytes must arrive each time. */
#include "rig.h"

#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>

SUITE(stale);

static void require_registered_anew(struct rig *rig, void *buffer, uint64_t old_key)
{
    uint64_t key = rig_send(rig, buffer, LENGTH);

    require(!rig->sim || key != old_key, "the old registration was used");
}

static void require_noticed(void (*replace_pages)(uint8_t *buffer))
{
    struct rig *rig = rig_open(NULL);
    uint8_t *buffer = map_at(NULL, LENGTH);

    for (int round = 0; round < 20; round++) {
        uint64_t key = rig_send(rig, buffer, LENGTH);

        replace_pages(buffer);
        require_registered_anew(rig, buffer, key);
    }
}

static void unmap_and_map(uint8_t *buffer)
{
    require(munmap(buffer, LENGTH) == 0);
    map_at(buffer, LENGTH);
}

TEST(stale, after_munmap)
{
    require_noticed(unmap_and_map);
}

static void map_over_last_page(uint8_t *buffer)
{
    map_at(buffer + LENGTH - getpagesize(), getpagesize());
}

TEST(stale, after_a_mapping_on_top_of_one_page)
{
    require_noticed(map_over_last_page);
}

static void move_away(uint8_t *buffer)
{
    void *elsewhere = map_at(NULL, LENGTH);

    require(mremap(buffer, LENGTH, LENGTH, MREMAP_MAYMOVE | MREMAP_FIXED, elsewhere) == elsewhere);
    map_at(buffer, LENGTH);
}

TEST(stale, after_mremap_moves_the_pages_away)
{
    require_noticed(move_away);
}

static void move_others_in(uint8_t *buffer)
{
    require(mremap(map_at(NULL, LENGTH), LENGTH, LENGTH, MREMAP_MAYMOVE | MREMAP_FIXED, buffer) ==
            buffer);
}

TEST(stale, after_mremap_moves_other_pages_in)
{
    require_noticed(move_others_in);
}

static void discard_first_page(uint8_t *buffer)
{
    require(madvise(buffer, getpagesize(), MADV_DONTNEED) == 0);
}

TEST(stale, after_madv_dontneed)
{
    require_noticed(discard_first_page);
}

/* The change that matters is pushed out of the monitor's record by others. */
static void discard_among_many(uint8_t *buffer)
{
    discard_first_page(buffer);
    for (int i = 0; i < 300; i++)
        discard_first_page(buffer + LENGTH);
}

TEST(stale, after_more_changes_than_are_remembered)
{
    struct rig *rig = rig_open(NULL);
    uint8_t *buffer = map_at(NULL, 2 * LENGTH);
    uint64_t key = rig_send(rig, buffer, LENGTH);

    discard_among_many(buffer);
    require_registered_anew(rig, buffer, key);
}

TEST(stale, after_free_and_malloc)
{
    if (under_sanitizer())
        cr_skip_test("the sanitizer's free() keeps the pages");
    struct rig *rig = rig_open(NULL);
    uint64_t key = 0;

    require(mallopt(M_MMAP_THRESHOLD, LENGTH / 2) && mallopt(M_TOP_PAD, 0));
    for (int round = 0; round < 20; round++) {
        void *buffer = malloc(16 * LENGTH);

        require_registered_anew(rig, buffer, key);
        key = rig->key;
        free(buffer);
    }
}

TEST(stale, after_weft_buffer_free)
{
    struct rig *rig = rig_open(NULL);

    for (int round = 0; round < 20; round++) {
        void *buffer;

        require_ok(weft_buffer_alloc(rig->pair.a->context, LENGTH, &buffer));
        require_registered_anew(rig, buffer, rig->key);
        require_ok(weft_buffer_free(rig->pair.a->context, buffer));
    }
}

TEST(stale, after_a_hole_is_punched_in_the_file_behind)
{
    struct rig *rig = rig_open(NULL);
    int fd = memfd_create("test", MFD_CLOEXEC);

    require(ftruncate(fd, LENGTH) == 0);
    void *buffer = mmap(NULL, LENGTH, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    uint64_t key = rig_send(rig, buffer, LENGTH);
    require(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, LENGTH) == 0);
    require_registered_anew(rig, buffer, key);
}

static atomic_bool monitor_is_held;

/* Hides the C library's, so as to keep the monitor from reading an event that it was woken for. */
int poll(struct pollfd *fds, nfds_t count, int timeout_ms)
{
    struct timespec timeout = {timeout_ms / 1000, timeout_ms % 1000 * 1000000L};
    int ready = ppoll(fds, count, timeout_ms < 0 ? NULL : &timeout, NULL);

    for (int waited_ms = 0; timeout_ms < 0 && monitor_is_held && waited_ms < 5000; waited_ms++)
        usleep(1000);
    return ready;
}

static void *unmap(void *buffer)
{
    munmap(buffer, LENGTH);
    return NULL;
}

/* The address is free again before munmap tells the monitor, or returns. */
TEST(stale, while_another_thread_is_still_inside_munmap)
{
    struct rig *rig = rig_open(NULL);
    uint8_t *buffer = (uint8_t *)map_at(NULL, 3 * LENGTH) + LENGTH;
    pthread_t thread;

    if (!rig->sim || under_sanitizer())
        cr_skip_test("what wraps munmap or allocates mappings cannot follow this race");
    uint64_t key = rig_send(rig, buffer, LENGTH);
    monitor_is_held = true;
    require(pthread_create(&thread, NULL, unmap, buffer) == 0);
    pump_until(mmap(buffer, LENGTH, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == buffer);
    require_registered_anew(rig, buffer, key);
    monitor_is_held = false;
    pthread_join(thread, NULL);
}
