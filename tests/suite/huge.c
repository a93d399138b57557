/* Lengths around 2 GiB and past 4 GiB, where 32-bit arithmetic goes wrong.
 *
 * A buffer maps one small file over and over, so it needs little memory. The file's size does not
 * divide a power of two, so bytes that slip by 2 or 4 GiB land on different ones. Around those
 * marks and at the end, the buffer has memory of its own, which shows that each part arrived.
 * With EVERY_BYTE set, all of it has: that takes 9 GiB. */
#include "suite.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

SUITE(huge);

#define GIB (1024 * MIB)
#define TILE (3 * MIB)

struct tiled {
    uint8_t *bytes;
    size_t length, span;
};

static bool is_own(const struct tiled *buffer, size_t at)
{
    const size_t end = at + TILE;
    return at == 0 || end >= buffer->length || at / (2 * GIB) != end / (2 * GIB) ||
           at % (2 * GIB) < TILE || getenv("EVERY_BYTE");
}

static uint64_t seed_at(const struct tiled *buffer, size_t at)
{
    return is_own(buffer, at) ? at + 1 : 0;
}

static struct tiled tiled_open(size_t length)
{
    struct tiled buffer = {.length = length, .span = (length / TILE + 1) * TILE};
    int fd = memfd_create("tile", MFD_CLOEXEC);
    require(fd >= 0 && ftruncate(fd, TILE) == 0);
    buffer.bytes = mmap(NULL, buffer.span, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    require(buffer.bytes != MAP_FAILED);
    for (size_t at = 0; at < length; at += TILE)
        if (!is_own(&buffer, at))
            require(mmap(buffer.bytes + at, TILE, PROT_READ | PROT_WRITE,
                         MAP_SHARED | MAP_FIXED | MAP_POPULATE, fd, 0) != MAP_FAILED);
    close(fd);
    return buffer;
}

/* The next tile that is not merely another view of one before it. */
static size_t next_distinct(const struct tiled *buffer, size_t at)
{
    do
        at += TILE;
    while (at != TILE && !is_own(buffer, at));
    return at;
}

static void move_huge(const char *name, size_t length)
{
    if (!test_hardware_is("hw_shm") && !test_hardware_is("hw_tcp"))
        cr_skip_test("too slow on a simulated device");
    const struct route *route = route_named(name);
    struct pair pair = pair_on(route, NULL, NULL);
    struct tiled source = tiled_open(length), target = tiled_open(length);
    for (size_t at = 0; at < length; at = next_distinct(&source, at))
        pattern_fill(source.bytes + at, TILE, seed_at(&source, at));

    op_t op;
    struct node *last = route->kind == WEFT_SEND ? pair.b : pair.a;
    if (route->kind == WEFT_SEND) {
        op = start_recv(pair.b, pair.to_a, target.bytes, length + 1, 0, 0);
        start_send(pair.a, pair.to_b, source.bytes, length, 0, 0);
    } else {
        const bool writing = route->kind == WEFT_WRITE;
        uint8_t *far = writing ? target.bytes : source.bytes;
        struct weft_region *region;
        require_ok(weft_region_open(pair.b->context, far, length, READ_WRITE, &region));
        op = start_access(&pair, route->kind, writing ? source.bytes : target.bytes,
                          (struct weft_remote){(uintptr_t)far, length, weft_region_key(region)},
                          WEFT_DELIVERY);
    }
    pump_within(5 * PATIENCE_MS, untaken(pair.a) && untaken(last));
    require_eq(await_ok(last, op).length, length);
    require_eq(fallback_count(pair.a, NULL, NULL, WEFT_OK), 0);

    for (size_t at = 0; at < length; at = next_distinct(&target, at)) {
        const size_t part = length - at < TILE ? length - at : TILE;
        test_case("the tile at %zu", at);
        require_pattern(target.bytes + at, part, seed_at(&target, at));
    }
    require(all_zero(target.bytes + length, target.span - length));
    pair_close(&pair);
    munmap(source.bytes, source.span);
    munmap(target.bytes, target.span);
}

TEST(huge, a_read_based_message_just_under_2_gib)
{
    move_huge("longread", 2 * GIB - 1);
}

TEST(huge, a_read_based_message_past_4_gib)
{
    move_huge("runt", 4 * GIB + 12345);
}

TEST(huge, a_split_message_past_4_gib)
{
    move_huge("split", 4 * GIB + 12345);
}

TEST(huge, a_streamed_message_past_4_gib)
{
    move_huge("longcts", 4 * GIB + 12345);
}

TEST(huge, a_write_just_past_2_gib)
{
    move_huge("write_direct", 2 * GIB + 1);
}
