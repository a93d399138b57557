#include "wire.h"
#include "address.h"
#include "base/bytes.h"

#define RAW_HEADER_SIZE 40 /* a length that counts the padding, the address, the padding */
#define CONNID_TAIL_SIZE 8

#define WEFT_BIT ((uint64_t)1 << 63) /* of the handshake's second word */

void wire_type_init(struct packet_type *type, const struct weft_packet_type *declared,
                    struct weft_module *module)
{
    bool in_plain_places = true;

    *type = (struct packet_type){.declared = declared, .module = module};
    for (; type->field_count < WEFT_MAX_FIELDS; type->field_count++) {
        const struct weft_field *field = &declared->fields[type->field_count];

        if (!field->name)
            break;
        type->roles |= ROLE_BIT(field->role);
        in_plain_places &=
            (field->role == WEFT_FIELD_MSG_ID && field->offset == BASE_HEADER_SIZE) ||
            (field->role == WEFT_FIELD_TAG && field->size == 8 &&
             field->offset == PLAIN_HEADER_SIZE);
    }
    if (module && declared->packet_class == WEFT_PACKET_MESSAGE && !declared->receive &&
        !declared->flags && in_plain_places &&
        declared->header_size == PLAIN_HEADER_SIZE + (type_has(type, WEFT_FIELD_TAG) ? 8 : 0))
        type->plain_size = declared->header_size;
}

static void decode_fields(const struct packet_type *type, const uint8_t *bytes,
                          struct headers *headers)
{
    uint64_t *own = headers->packet.own;

    for (unsigned i = 0; i < type->field_count; i++) {
        const struct weft_field *field = &type->declared->fields[i];
        const uint8_t *at = bytes + field->offset;
        uint64_t value = field->size == 8 ? load64(at) : load32(at);

        if (field->role == WEFT_FIELD_OWN)
            *own++ = value;
        else
            headers->field[field->role] = value;
    }
}

/* Returns where the headers end, which is past `size` if they do not fit. */
static size_t decode_request(const uint8_t *bytes, size_t at, size_t size, struct headers *headers)
{
    uint16_t flags = headers->packet.flags;

    headers->remote = bytes + at;
    at += headers->field[WEFT_FIELD_REMOTE_COUNT] * sizeof(struct weft_remote);
    if (flags & WIRE_RAW_ADDRESS) {
        size_t length = at + 4 <= size ? load32(bytes + at) : 0;

        if (length < RAW_ADDRESS_SIZE || at + 4 + length > size)
            return SIZE_MAX;
        headers->raw_address = bytes + at + 4;
        headers->field[WEFT_FIELD_CONNID] = load32(headers->raw_address + RAW_CONNID_OFFSET);
        at += 4 + length;
    }
    if (flags & WIRE_DATA) {
        if (at + 8 <= size)
            headers->data = load64(bytes + at);
        at += 8;
    }
    if (flags & WIRE_CONNID) {
        if (at + 4 <= size)
            headers->field[WEFT_FIELD_CONNID] = load32(bytes + at);
        at += 4;
    }
    return at;
}

static bool has_connid_tail(const struct packet_type *type, uint16_t flags)
{
    return (type->declared->flags & WEFT_PACKET_CONNID_TAIL) && (flags & WIRE_CONNID);
}

const char *wire_decode(const struct packet_type *types, const uint8_t *bytes, size_t readable,
                        size_t size, struct decoded *decoded)
{
    struct headers *headers = &decoded->headers;
    uint64_t *field = headers->field;

    if (readable < BASE_HEADER_SIZE)
        return "shorter than a base header";

    uint32_t base = load32(bytes);
    const struct packet_type *type = &types[base & UINT8_MAX];

    if ((base >> 8 & UINT8_MAX) != WIRE_VERSION)
        return "not protocol version 4";
    if (!type->declared)
        return "of an unknown type";

    size_t end = type->declared->header_size;

    if (readable < end)
        return "shorter than its header";
    memset(field, 0, sizeof(headers->field));
    memset(headers->packet.own, 0, sizeof(headers->packet.own));
    headers->data = 0;
    headers->remote = headers->raw_address = NULL;
    headers->packet.type = (uint8_t)base;
    headers->packet.flags = (uint16_t)(base >> 16);
    decode_fields(type, bytes, headers);
    if (field[WEFT_FIELD_REMOTE_COUNT] > readable / sizeof(struct weft_remote))
        return "naming more ranges than it holds";

    if (type->orphan && !type_has(type, WEFT_FIELD_REMOTE_COUNT)) {
        headers->packet.flags = 0; /* where its optional headers start is not known */
    } else if (type->declared->packet_class != WEFT_PACKET_REPLY) {
        end = decode_request(bytes, end, readable, headers);
    } else if (has_connid_tail(type, headers->packet.flags)) {
        if (end + CONNID_TAIL_SIZE <= readable)
            field[WEFT_FIELD_CONNID] = load32(bytes + end);
        end += CONNID_TAIL_SIZE;
    }
    if (end > readable)
        return "shorter than its optional headers";

    size_t payload_length = size - end;

    if (type_has(type, WEFT_FIELD_PAYLOAD_LENGTH)) {
        if (field[WEFT_FIELD_PAYLOAD_LENGTH] > payload_length)
            return "shorter than it says";
        payload_length = field[WEFT_FIELD_PAYLOAD_LENGTH];
    }
    if (!type_has(type, WEFT_FIELD_LENGTH))
        field[WEFT_FIELD_LENGTH] = payload_length;
    headers->packet.offset = field[WEFT_FIELD_OFFSET];
    headers->packet.payload = bytes + end;
    headers->packet.payload_length = payload_length;
    decoded->type = type;
    decoded->bytes = bytes;
    decoded->size = size;
    return NULL;
}

size_t wire_size(const struct packet_type *type, const struct headers *headers)
{
    uint16_t flags = headers->packet.flags;
    size_t size = type->declared->header_size;

    if (type->declared->packet_class == WEFT_PACKET_REPLY)
        return size + (has_connid_tail(type, flags) ? CONNID_TAIL_SIZE : 0);
    return size + headers->field[WEFT_FIELD_REMOTE_COUNT] * sizeof(struct weft_remote) +
           (flags & WIRE_RAW_ADDRESS ? RAW_HEADER_SIZE : 0) + (flags & WIRE_DATA ? 8 : 0) +
           (flags & WIRE_CONNID ? 4 : 0);
}

static void encode_request(const struct headers *headers, uint8_t *to)
{
    size_t ranges = headers->field[WEFT_FIELD_REMOTE_COUNT] * sizeof(struct weft_remote);
    uint16_t flags = headers->packet.flags;

    copy_bytes(to, headers->remote, ranges);
    to += ranges;
    if (flags & WIRE_RAW_ADDRESS) {
        store32(to, RAW_HEADER_SIZE - 4);
        memcpy(to + 4, headers->raw_address, RAW_ADDRESS_SIZE);
        store32(to + 4 + RAW_ADDRESS_SIZE, 0);
        to += RAW_HEADER_SIZE;
    }
    if (flags & WIRE_DATA) {
        store64(to, headers->data);
        to += 8;
    }
    if (flags & WIRE_CONNID)
        store32(to, (uint32_t)headers->field[WEFT_FIELD_CONNID]);
}

void wire_encode(const struct packet_type *type, const struct headers *headers, uint8_t *to)
{
    const struct weft_packet_type *declared = type->declared;
    const uint64_t *own = headers->packet.own;

    memset(to, 0, declared->header_size);
    store32(to, wire_base_header(headers->packet.type, headers->packet.flags));
    for (unsigned i = 0; i < type->field_count; i++) {
        const struct weft_field *field = &declared->fields[i];
        uint64_t value = field->role == WEFT_FIELD_OWN ? *own++ : headers->field[field->role];

        if (field->size == 8)
            store64(to + field->offset, value);
        else
            store32(to + field->offset, (uint32_t)value);
    }
    if (declared->packet_class != WEFT_PACKET_REPLY)
        encode_request(headers, to + declared->header_size);
    else if (has_connid_tail(type, headers->packet.flags))
        store64(to + declared->header_size, headers->field[WEFT_FIELD_CONNID]);
}

/* Reads an optional 8-byte field of the handshake, if its flag is set. */
static bool take_optional(bool present, const uint8_t *bytes, size_t size, size_t *at,
                          uint64_t *value)
{
    *value = 0;
    if (!present)
        return true;
    if (size - *at < 8)
        return false;
    *value = load64(bytes + *at);
    *at += 8;
    return true;
}

bool handshake_decode(const uint8_t *bytes, size_t size, struct handshake *handshake)
{
    if (size < 16)
        return false;

    uint32_t flags = load32(bytes) >> 16;
    uint32_t words = load32(bytes + 4) - 3;
    size_t at = 8 + (size_t)words * 8;
    uint64_t connid, version;

    if (words == 0 || at > size || !take_optional(flags & WIRE_CONNID, bytes, size, &at, &connid) ||
        !take_optional(flags & HANDSHAKE_HOST_ID, bytes, size, &at, &handshake->host_id) ||
        !take_optional(flags & HANDSHAKE_DEVICE_VERSION, bytes, size, &at, &version))
        return false;
    handshake->features = load64(bytes + 8);
    handshake->weft = words > 1 && (load64(bytes + 16) & WEFT_BIT);
    handshake->extensions = handshake->weft ? load32(bytes + 16) : 0;
    handshake->has_connid = flags & WIRE_CONNID;
    handshake->connid = (uint32_t)connid;
    handshake->device_version = (uint32_t)version;
    return true;
}

void handshake_encode(const struct handshake *handshake, uint8_t to[HANDSHAKE_SIZE])
{
    /* libfabric reads device_version whatever the flag says, so it is always there. */
    store32(to, wire_base_header(TYPE_HANDSHAKE, WIRE_CONNID | HANDSHAKE_DEVICE_VERSION));
    store32(to + 4, 3 + 2);
    store64(to + 8, handshake->features);
    store64(to + 16, WEFT_BIT | handshake->extensions);
    store64(to + 24, handshake->connid);
    store64(to + 32, handshake->device_version);
}
