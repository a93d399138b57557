/* Huge pages for the buffers that peers keep copying.
 *
 * A cross-memory copy pins the far side's pages one by one, which costs as much as the bytes do.
 * Merging small pages into a huge one ends that, but takes time too. So a block of memory is merged
 * once the pinning has cost about what a merge does, and each try doubles the wait for the next. */
#include "shm.h"
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 /* Linux 6.1 */
#endif

#define SETTINGS "/sys/kernel/mm/transparent_hugepage/"
#define PAGE_MAP "/proc/thread-self/pagemap"
#define PRESENT (UINT64_C(1) << 63)
#define OF_FILE (UINT64_C(1) << 61) /* or of a shared mapping */
#define EXCLUSIVE (UINT64_C(1) << 56)
#define BLOCK_SIZE ((uintptr_t)2 << 20)
#define BLOCKS 1024
#define WATCHED 64
#define SMALLEST_RANGE (64u << 10)
#define BYTES_PINNED_PER_NS 20
#define USUAL_MERGE_NS 400000
#define MAX_DOUBLINGS 20
/* Merges take an eighth of the time at most, and hold up one call for about so long. */
#define TIME_PER_MERGING 8
#define BURST_NS (2 * MILLISECOND_NS)

struct range {
    uintptr_t start, end;
};

struct block {
    uintptr_t start;
    uint64_t copied; /* since the last try */
    unsigned tries;
};

struct huge_pages {
    struct weft_module *module;
    pthread_mutex_t lock; /* never waited for, since it is held through a merge */
    uint64_t merge_ns;    /* far longer where memory is fragmented, or a hypervisor must find it */
    uint64_t paid_ns;     /* when the merges so far will be within their share of the time */
    bool is_behind;       /* the last review ran out of time */
    struct table_entry *latest[WATCHED]; /* among them, the regions that stay open */
    struct block blocks[BLOCKS];
};

/* MADV_COLLAPSE itself would overrule the administrator's "never". */
bool huge_pages_allowed(void)
{
    char text[64];

    return read_text(SETTINGS "enabled", text, sizeof(text)) && !strstr(text, "[never]") &&
           read_text(SETTINGS "hpage_pmd_size", text, sizeof(text)) &&
           strtoul(text, NULL, 10) == BLOCK_SIZE && access(PAGE_MAP, F_OK) == 0 &&
           madvise(NULL, 0, MADV_COLLAPSE) == 0;
}

struct huge_pages *huge_pages_open(struct weft_module *module)
{
    struct huge_pages *pages = calloc(1, sizeof(*pages));

    if (pages) {
        pthread_mutex_init(&pages->lock, NULL);
        pages->module = module;
        pages->merge_ns = USUAL_MERGE_NS;
    }
    return pages;
}

void huge_pages_close(struct huge_pages *pages)
{
    if (pages)
        pthread_mutex_destroy(&pages->lock);
    free(pages);
}

/* ---- Counting ---- */

static struct block *slot_of(struct huge_pages *pages, uintptr_t start)
{
    return &pages->blocks[start / BLOCK_SIZE % BLOCKS];
}

static struct range range_of(const struct table_entry *entry)
{
    uintptr_t start = entry->start;
    uint64_t length = entry->length;

    if (length < SMALLEST_RANGE || length > BLOCKS * BLOCK_SIZE)
        return (struct range){0};
    return (struct range){start, start + length};
}

/* An entry does not say which of its bytes were copied, so all get an equal share. */
static bool count(struct huge_pages *pages, struct table_entry *entry)
{
    struct range range = range_of(entry);
    uint64_t units = atomic_fetch_and(&entry->access, CROSSED_ONE - 1) / CROSSED_ONE;
    uintptr_t from = range.start;

    for (uintptr_t start = from & -BLOCK_SIZE; units && start < range.end;
         from = start += BLOCK_SIZE) {
        struct block *block = slot_of(pages, start);
        uint64_t share = MIN(range.end, start + BLOCK_SIZE) - from;

        if (block->start != start)
            *block = (struct block){start};
        block->copied += units * CROSSED_UNIT * share / (range.end - range.start);
    }
    return units;
}

/* ---- Merging ---- */

/* A merge copies every page. So the process would grow by each that is absent, is the kernel's page
 * of zeros, or is shared since a fork. A file's pages would be written back to it first. */
static bool is_all_own(uintptr_t start)
{
    uint64_t entries[BLOCK_SIZE / 4096];
    size_t page = (size_t)getpagesize(), pages = BLOCK_SIZE / page, size = pages * sizeof(*entries);
    int fd = descriptor_lift(open(PAGE_MAP, O_RDONLY | O_CLOEXEC));

    if (fd < 0)
        return false;

    bool all = pread(fd, entries, size, (off_t)(start / page * sizeof(*entries))) == (ssize_t)size;

    close(fd);
    for (size_t i = 0; all && i < pages; i++)
        all = (entries[i] & (PRESENT | OF_FILE | EXCLUSIVE)) == (PRESENT | EXCLUSIVE);
    return all;
}

static void merge(struct huge_pages *pages, struct block *block, uint64_t began_ns)
{
    block->copied = 0;
    block->tries += block->tries < MAX_DOUBLINGS;
    if (is_all_own(block->start))
        madvise((void *)block->start, BLOCK_SIZE, MADV_COLLAPSE);

    uint64_t spent_ns = weft_now_ns(pages->module) - began_ns;

    pages->merge_ns = (3 * pages->merge_ns + MAX(spent_ns, USUAL_MERGE_NS)) / 4;
    pages->paid_ns = MAX(pages->paid_ns, began_ns) + TIME_PER_MERGING * spent_ns;
}

/* Returns false if some have to wait. */
static bool merge_due(struct huge_pages *pages, const struct table_entry *entry)
{
    struct range range = range_of(entry);

    for (uintptr_t start = range.start & -BLOCK_SIZE; start < range.end; start += BLOCK_SIZE) {
        struct block *block = slot_of(pages, start);

        if (block->start != start ||
            (block->copied / BYTES_PINNED_PER_NS) >> block->tries < pages->merge_ns)
            continue;

        uint64_t now_ns = weft_now_ns(pages->module);

        if (pages->paid_ns > now_ns + TIME_PER_MERGING * BURST_NS)
            return false;
        merge(pages, block, now_ns);
    }
    return true;
}

/* ---- Occasions ---- */

static bool enter(struct huge_pages *pages, const struct table_entry *entry)
{
    return pages && range_of(entry).end && pthread_mutex_trylock(&pages->lock) == 0;
}

void huge_pages_prepare(struct huge_pages *pages, struct table_entry *entry)
{
    if (!enter(pages, entry))
        return;
    pages->latest[(uintptr_t)entry / sizeof(*entry) % WATCHED] = entry;
    merge_due(pages, entry);
    pthread_mutex_unlock(&pages->lock);
}

void huge_pages_count(struct huge_pages *pages, struct table_entry *entry)
{
    if (!enter(pages, entry))
        return;
    count(pages, entry);
    pthread_mutex_unlock(&pages->lock);
}

void huge_pages_review(struct timer *timer)
{
    struct huge_pages *pages = container_of(timer, struct port, next_review)->shm->huge_pages;
    bool done = true;

    if (!pages || pthread_mutex_trylock(&pages->lock))
        return;
    for (struct table_entry **at = pages->latest; at < pages->latest + WATCHED; at++)
        if (*at && (*at)->key && (count(pages, *at) || pages->is_behind))
            done &= merge_due(pages, *at);
    pages->is_behind = !done;
    if (pages->is_behind)
        timer_set(timer, pages->paid_ns);
    pthread_mutex_unlock(&pages->lock);
}
