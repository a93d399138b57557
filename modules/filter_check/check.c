/* filter_check: a checksum at the end of every packet. It finds accidents, not forgeries. */
#include <endian.h>
#include <string.h>
#include <weft/filter.h>
#include <xxhash.h>
#ifdef HAVE_XXH_DISPATCH
#include <xxh_x86dispatch.h> /* the widest vectors that the processor has */
#endif

#define SUM_SIZE sizeof(uint64_t)

static uint64_t sum_of(const struct weft_passage *packet)
{
    return htole64(XXH3_64bits(packet->bytes, packet->length));
}

static int add_sum(struct weft_module *self, struct weft_passage *packet)
{
    uint64_t sum = sum_of(packet);

    memcpy(packet->bytes + packet->length, &sum, SUM_SIZE);
    packet->length += SUM_SIZE;
    return WEFT_OK;
}

static int check_sum(struct weft_module *self, struct weft_passage *packet)
{
    if (packet->length < SUM_SIZE)
        return weft_fail(WEFT_ERR_PROTOCOL, "it is too short to have a checksum");
    packet->length -= SUM_SIZE;

    uint64_t sum = sum_of(packet);

    if (memcmp(packet->bytes + packet->length, &sum, SUM_SIZE) != 0)
        return weft_fail(WEFT_ERR_PROTOCOL, "its checksum is wrong");
    return WEFT_OK;
}

static const struct weft_filter filter = {
    .size = sizeof(filter),
    .flags = WEFT_FILTER_EVERY_BYTE,
    .overhead = SUM_SIZE,
    .send = add_sum,
    .receive = check_sum,
};

WEFT_MODULE(.name = "filter_check", .help = "Guards every byte with a checksum, XXH3",
            .wire_version = 1, .filter = &filter)
