/* Packets as text, for traces. */
#include "describe.h"
#include "address.h"
#include "base/bytes.h"
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

struct line {
    char *next;
    size_t room;
};

WEFT_PRINTF(2, 3) static void add(struct line *line, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    int length = vsnprintf(line->next, line->room, format, args);
    va_end(args);

    size_t used = min_u64(length > 0 ? (size_t)length : 0, line->room - 1);

    line->next += used;
    line->room -= used;
}

static void add_fields(struct line *line, const struct decoded *decoded)
{
    const struct headers *headers = &decoded->headers;
    const uint64_t *own = headers->packet.own;

    for (unsigned i = 0; i < decoded->type->field_count; i++) {
        const struct weft_field *field = &decoded->type->declared->fields[i];
        uint64_t value = field->role == WEFT_FIELD_OWN ? *own++ : headers->field[field->role];

        if (field->role == WEFT_FIELD_TAG || field->role == WEFT_FIELD_CONNID)
            add(line, " %s=0x%" PRIx64, field->name, value);
        else
            add(line, " %s=%" PRIu64, field->name, value);
    }
}

static void add_optional_headers(struct line *line, const struct decoded *decoded)
{
    const struct headers *headers = &decoded->headers;
    const uint8_t *range = headers->remote;

    for (uint64_t i = 0; i < headers->field[WEFT_FIELD_REMOTE_COUNT] && range; i++, range += 24)
        add(line, " rma_iov=0x%" PRIx64 ":%" PRIu64 ":0x%" PRIx64, load64(range), load64(range + 8),
            load64(range + 16));
    if (headers->raw_address) {
        add(line, " raw_address=0x");
        for (unsigned i = 0; i < RAW_ADDRESS_SIZE; i++)
            add(line, "%02x", headers->raw_address[i]);
    }
    if (range && (headers->packet.flags & WIRE_DATA))
        add(line, " data=0x%" PRIx64, headers->data);
    if ((headers->packet.flags & WIRE_CONNID) && !type_has(decoded->type, WEFT_FIELD_CONNID))
        add(line, " connid=0x%" PRIx64, headers->field[WEFT_FIELD_CONNID]);
}

static bool add_handshake(struct line *line, const uint8_t *bytes, size_t size)
{
    struct handshake handshake;

    if (!handshake_decode(bytes, size, &handshake))
        return false;
    add(line, " features=0x%" PRIx64 " weft=%d", handshake.features, handshake.weft);
    if (handshake.has_connid)
        add(line, " connid=0x%" PRIx32, handshake.connid);
    if (handshake.host_id)
        add(line, " host_id=0x%" PRIx64, handshake.host_id);
    if (handshake.device_version)
        add(line, " device_version=0x%" PRIx32, handshake.device_version);
    return true;
}

int wire_describe(const struct packet_type *types, const void *packet, size_t captured,
                  size_t length, char *text, size_t text_size)
{
    struct line line = {text, text_size};
    struct decoded decoded;

    captured = min_u64(captured, length);

    const char *fault = wire_decode(types, packet, captured, length, &decoded);

    if (!fault) {
        const struct weft_packet *body = &decoded.headers.packet;

        add(&line, "%s flags=0x%x", decoded.type->declared->name, body->flags);
        add_fields(&line, &decoded);
        if (body->type != TYPE_HANDSHAKE) {
            add_optional_headers(&line, &decoded);
            add(&line, " payload=%zu", body->payload_length);
            return WEFT_OK;
        }
        if (add_handshake(&line, packet, captured)) {
            add(&line, " payload=0");
            return WEFT_OK;
        }
        fault = "shorter than it says";
    }
    snprintf(text, text_size, "MALFORMED (%s)", fault);
    return weft_fail(WEFT_ERR_PROTOCOL, "the packet is %s", fault);
}
