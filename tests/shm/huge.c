/* Which buffers get huge pages. This program's own madvise() stands in for the kernel's merge. */
#include "support.h"
#include <sys/mman.h>
#include <sys/wait.h>

SUITE(huge);

#define COLLAPSE 25
#define BLOCK (2 * MIB)
#define MANY 200 /* messages of 1 MiB, far more than it takes */

static struct {
    bool pretends;
    size_t count;
    uint8_t *last;
} merges;

int madvise(void *start, size_t length, int advice)
{
    if (advice == COLLAPSE && length) {
        merges.count++;
        merges.last = start;
    }
    if (advice == COLLAPSE && merges.pretends)
        return 0;
    return (int)syscall(SYS_madvise, start, length, advice);
}

static void need_huge_pages(void)
{
    FILE *file = fopen("/sys/kernel/mm/transparent_hugepage/enabled", "re");
    char text[64] = "";

    if (file) {
        require(fgets(text, sizeof(text), file));
        fclose(file);
    }
    if (!file || strstr(text, "[never]") || getpagesize() != 4096 || madvise(NULL, 0, COLLAPSE))
        cr_skip_test("this kernel merges no pages");
}

/* A block of small pages, of which the first `length` bytes are in memory. */
static uint8_t *block_open(size_t length)
{
    uint8_t *mapped =
        mmap(NULL, 2 * BLOCK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uint8_t *block = mapped + -(uintptr_t)mapped % BLOCK;

    require(mapped != MAP_FAILED && madvise(block, BLOCK, MADV_NOHUGEPAGE) == 0);
    pattern_fill(block, length, 1);
    return block;
}

static void send_from(const struct pair *pair, const uint8_t *block, int times)
{
    static uint8_t target[MIB];

    for (int i = 0; i < times; i++) {
        op_t recv = start_recv(pair->b, pair->to_a, target, MIB, 0, 0);

        await_ok(pair->a, start_send(pair->a, pair->to_b, block, MIB, 0, 0));
        await_ok(pair->b, recv);
    }
    require_pattern(target, MIB, 1);
}

static struct pair pair_that_reads(const char *setting)
{
    need_huge_pages();
    merges.pretends = true;

    struct pair pair = pair_open(SETTINGS(BY_LONGREAD, setting), SETTINGS(setting));

    pair_greet(&pair);
    return pair;
}

TEST(huge, a_buffer_is_merged_once_it_has_been_sent_often_and_then_ever_more_rarely)
{
    struct pair pair = pair_that_reads("hw_shm.huge_pages=yes");
    uint8_t *block = block_open(BLOCK);

    send_from(&pair, block, 4);
    require_eq(merges.count, 0);
    send_from(&pair, block, MANY);
    require(merges.count >= 1 && merges.count <= 5, "%zu merges", merges.count);
    require(merges.last == block);
}

TEST(huge, a_merge_leaves_the_bytes_as_they_were)
{
    struct pair pair = pair_that_reads("hw_shm.huge_pages=yes");
    uint8_t *block = block_open(BLOCK);

    merges.pretends = false;
    require_ok(madvise(block, BLOCK, MADV_HUGEPAGE));
    send_from(&pair, block, 20);
    require(merges.count > 0);
    require_pattern(block, BLOCK, 1);
}

TEST(huge, a_region_that_stays_open_is_merged_too)
{
    struct pair pair = pair_that_reads("hw_shm.huge_pages=yes");
    uint8_t *block = block_open(BLOCK), *target = test_alloc(MIB);
    struct weft_region *region;

    require_ok(weft_region_open(pair.b->context, block, BLOCK, WEFT_REMOTE_READABLE, &region));
    for (int i = 0; i < 20; i++) {
        struct weft_remote half = {(uintptr_t)block, MIB, weft_region_key(region)};

        await_ok(pair.a, start_access(&pair, WEFT_READ, target, half, 0));
    }
    pump_until(merges.count);
    require(merges.last == block);
    require_ok(weft_region_close(region));
}

TEST(huge, a_block_with_untouched_pages_is_left_alone)
{
    struct pair pair = pair_that_reads("hw_shm.huge_pages=yes");

    send_from(&pair, block_open(MIB), MANY);
    require_eq(merges.count, 0);
}

TEST(huge, a_block_with_a_page_that_was_only_read_is_left_alone)
{
    struct pair pair = pair_that_reads("hw_shm.huge_pages=yes");
    uint8_t *block = block_open(BLOCK - 4096);

    require(all_zero(block + BLOCK - 4096, 4096));
    send_from(&pair, block, MANY);
    require_eq(merges.count, 0);
}

TEST(huge, a_block_that_a_forked_child_shares_is_left_alone)
{
    struct pair pair = pair_that_reads("hw_shm.huge_pages=yes");
    uint8_t *block = block_open(BLOCK);
    int alive[2];

    require_ok(pipe(alive));

    pid_t child = fork();

    if (child == 0) {
        close(alive[1]);
        _exit((int)read(alive[0], &(char){0}, 1));
    }
    require(child > 0);
    send_from(&pair, block, MANY);
    close(alive[1]);
    require_eq(waitpid(child, NULL, 0), child);
    require_eq(merges.count, 0);
}

TEST(huge, a_block_of_a_file_is_left_alone)
{
    struct pair pair = pair_that_reads("hw_shm.huge_pages=yes");
    uint8_t *block = block_open(0);
    int fd = memfd_create("block", MFD_CLOEXEC);

    require(fd >= 0 && ftruncate(fd, BLOCK) == 0);
    require(mmap(block, BLOCK, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) == block);
    pattern_fill(block, BLOCK, 1);
    send_from(&pair, block, MANY);
    require_eq(merges.count, 0);
}

TEST(huge, nothing_is_merged_when_turned_off_or_for_a_peer_that_does_not_pin)
{
    static const char *const settings[] = {"hw_shm.huge_pages=no", "weft.hardware=hw_tcp,hw_shm"};

    for (size_t i = 0; i < COUNT(settings); i++) {
        struct pair pair = pair_that_reads(settings[i]);

        test_case("%s", settings[i]);
        send_from(&pair, block_open(BLOCK), 20);
        require_eq(merges.count, 0);
        pair_close(&pair);
    }
}
