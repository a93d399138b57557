/* filter_frozen: ends every packet with its length, and refuses one that has grown or shrunk.
 * Replace the two functions with your own. <weft/filter.h> has the rules. */
#include <endian.h>
#include <string.h>
#include <weft/filter.h>

#define TRAILER_SIZE sizeof(uint32_t)

static int add_trailer(struct weft_module *self, struct weft_passage *packet)
{
    uint32_t trailer = htole32((uint32_t)packet->length);

    memcpy(packet->bytes + packet->length, &trailer, TRAILER_SIZE);
    packet->length += TRAILER_SIZE;
    return WEFT_OK;
}

static int take_trailer(struct weft_module *self, struct weft_passage *packet)
{
    uint32_t trailer;

    if (packet->length < TRAILER_SIZE)
        return weft_fail(WEFT_ERR_PROTOCOL, "it is too short to have a trailer");
    packet->length -= TRAILER_SIZE;
    memcpy(&trailer, packet->bytes + packet->length, TRAILER_SIZE);
    if (le32toh(trailer) != packet->length)
        return weft_fail(WEFT_ERR_PROTOCOL, "it left with %u bytes, and came with %zu",
                         le32toh(trailer), packet->length);
    return WEFT_OK;
}

static const struct weft_filter filter = {
    .size = sizeof(filter),
    .flags = WEFT_FILTER_EVERY_BYTE, /* or reads and writes would carry data past it */
    .overhead = TRAILER_SIZE,
    .send = add_trailer,
    .receive = take_trailer,
};

/* Raise wire_version whenever the bytes on the wire change. */
WEFT_MODULE(.name = "filter_frozen", .help = "Checks the length of every packet", .wire_version = 1,
            .filter = &filter)
