#include "address.h"
#include "base/bytes.h"
#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>

#define TAG_END 0
#define TAG_RAW 1
#define TEXT_PREFIX "weft:"

void identity_derive(struct weft_identity *identity)
{
    store64(identity->name, weft_secret_hash(identity->secret, "name0", 5));
    store64(identity->name + 8, weft_secret_hash(identity->secret, "name1", 5));
    identity->connid = weft_secret_hash(identity->secret, "connid", 6) % INT32_MAX + 1;
}

/* Tags come from names, so that modules need no registry. */
uint8_t address_tag(const struct weft_device *device)
{
    static const uint8_t no_secret[WEFT_SECRET_SIZE];
    const char *name = device->module->name;

    if (device->capabilities & WEFT_HW_RAW_ADDRESS)
        return TAG_RAW;
    return TAG_RAW + 1 + weft_secret_hash(no_secret, name, strlen(name)) % (UINT8_MAX - TAG_RAW);
}

static const uint8_t *find_entry(const uint8_t *at, const uint8_t *end, uint8_t tag,
                                 uint32_t *length)
{
    for (; at < end && at[0] != TAG_END; at += 2U + at[1]) {
        if (at[0] == tag) {
            *length = at[1];
            return at + 2;
        }
    }
    return NULL;
}

const uint8_t *address_locator(const uint8_t *bytes, size_t length, uint8_t tag,
                               uint32_t *locator_length)
{
    if (length == RAW_ADDRESS_SIZE) {
        *locator_length = RAW_LOCATOR_SIZE;
        return tag == TAG_RAW ? bytes : NULL;
    }
    return find_entry(bytes + WEFT_SECRET_SIZE, bytes + length, tag, locator_length);
}

const uint8_t *address_annex(const uint8_t *bytes, size_t length, uint8_t tag,
                             uint32_t *annex_length)
{
    uint32_t skipped;
    const uint8_t *locator = tag == TAG_RAW ? NULL : address_locator(bytes, length, tag, &skipped);

    return locator ? find_entry(locator + skipped, bytes + length, tag, annex_length) : NULL;
}

static void append_entry(struct weft_address *address, uint8_t tag, const uint8_t *bytes,
                         size_t length)
{
    address->bytes[address->length++] = tag;
    address->bytes[address->length++] = (uint8_t)length;
    memcpy(address->bytes + address->length, bytes, length);
    address->length += length;
}

static void append_annex(struct weft_address *address, const struct weft_port *port)
{
    uint8_t tag = address_tag(port->device);
    size_t length = port->annex_length;

    if (length && length <= sizeof(port->annex) && tag != TAG_RAW &&
        address->length + 2 + length <= WEFT_MAX_ADDRESS)
        append_entry(address, tag, port->annex, length);
}

static int append_locator(struct weft_address *address, const struct weft_port *port)
{
    const char *name = port->device->module->name;
    uint8_t tag = address_tag(port->device);
    uint32_t length = port->locator_length, ignored;

    if (length > sizeof(port->locator) || (tag == TAG_RAW && length != RAW_LOCATOR_SIZE))
        return weft_fail(WEFT_ERR_INVALID, "%s gave a locator of a wrong length, %u", name, length);
    if (address->length + 2 + length > WEFT_MAX_ADDRESS)
        return weft_fail(WEFT_ERR_LIMIT, "with %s the address passes %d bytes: list less hardware",
                         name, WEFT_MAX_ADDRESS);
    if (address_locator(address->bytes, WEFT_MAX_ADDRESS, tag, &ignored))
        return weft_fail(WEFT_ERR_CONFIG,
                         "%s has the same address tag as earlier hardware: drop or rename one",
                         name);
    append_entry(address, tag, port->locator, length);
    return WEFT_OK;
}

int address_build(struct weft_address *address, const struct weft_identity *identity,
                  const struct weft_port *const *ports, unsigned port_count)
{
    *address = (struct weft_address){.length = WEFT_SECRET_SIZE};
    memcpy(address->bytes, identity->secret, WEFT_SECRET_SIZE);
    for (unsigned i = 0; i < port_count; i++) {
        int status = append_locator(address, ports[i]);

        if (status)
            return status;
    }
    for (unsigned i = 0; i < port_count; i++)
        append_annex(address, ports[i]);
    if (address->length == RAW_ADDRESS_SIZE)
        address->length++; /* so as not to pass for a raw address */

    if (port_count == 1 && address_tag(ports[0]->device) == TAG_RAW) {
        *address = (struct weft_address){.length = RAW_ADDRESS_SIZE};
        memcpy(address->bytes, ports[0]->locator, RAW_LOCATOR_SIZE);
        store32(address->bytes + RAW_CONNID_OFFSET, identity->connid);
    }
    return WEFT_OK;
}

static bool well_formed(const uint8_t *bytes, size_t length)
{
    size_t at = WEFT_SECRET_SIZE;

    if (length <= at || length > WEFT_MAX_ADDRESS || bytes[at] == TAG_END)
        return false;
    for (; at < length && bytes[at] != TAG_END; at += 2U + bytes[at + 1]) {
        if (at + 2 > length || at + 2 + bytes[at + 1] > length)
            return false;
        if (bytes[at] == TAG_RAW && bytes[at + 1] != RAW_LOCATOR_SIZE)
            return false;
    }
    for (; at < length; at++) {
        if (bytes[at])
            return false;
    }
    return true;
}

int address_read(const uint8_t *bytes, size_t length, struct who *who)
{
    uint32_t ignored;

    memset(who, 0, sizeof(*who));
    if (length == RAW_ADDRESS_SIZE) {
        who->identity.connid = load32(bytes + RAW_CONNID_OFFSET);
    } else if (well_formed(bytes, length)) {
        memcpy(who->identity.secret, bytes, WEFT_SECRET_SIZE);
        identity_derive(&who->identity);
    } else {
        return weft_fail(WEFT_ERR_INVALID,
                         "these %zu bytes are not an address: pass on all that "
                         "weft_ep_address() gave, unchanged",
                         length);
    }

    const uint8_t *locator = address_locator(bytes, length, TAG_RAW, &ignored);
    char gid[INET6_ADDRSTRLEN];

    store32(who->raw + RAW_CONNID_OFFSET, who->identity.connid);
    if (!locator) {
        memcpy(who->raw, who->identity.name, sizeof(who->identity.name));
        snprintf(who->name, sizeof(who->name), "weft-%08x", who->identity.connid);
        return WEFT_OK;
    }
    who->has_raw_locator = true;
    memcpy(who->raw, locator, RAW_LOCATOR_SIZE);
    inet_ntop(AF_INET6, locator, gid, sizeof(gid));
    snprintf(who->name, sizeof(who->name), "[%.39s]:%u:%08x", gid,
             (unsigned)(locator[16] | locator[17] << 8), who->identity.connid);
    return WEFT_OK;
}

int weft_address_check(const struct weft_address *address)
{
    struct who who;

    if (!address)
        return weft_fail(WEFT_ERR_INVALID, "weft_address_check() was given NULL");
    return address_read(address->bytes, address->length, &who);
}

void weft_address_format(const struct weft_address *address, char text[WEFT_MAX_ADDRESS_TEXT])
{
    text = stpcpy(text, TEXT_PREFIX);
    for (size_t i = 0; i < min_u64(address->length, WEFT_MAX_ADDRESS); i++)
        text += sprintf(text, "%02x", address->bytes[i]);
}

static uint8_t hex_value(char digit)
{
    return digit <= '9' ? digit - '0' : (digit | 0x20) - 'a' + 10;
}

int weft_address_parse(const char *text, struct weft_address *address)
{
    struct weft_address parsed = {0};
    struct who who;

    if (!text || !address)
        return weft_fail(WEFT_ERR_INVALID, "weft_address_parse() was given NULL");
    text += strspn(text, " \t\r\n");
    if (strncmp(text, TEXT_PREFIX, strlen(TEXT_PREFIX)) != 0)
        return weft_fail(WEFT_ERR_INVALID, "an address starts with \"" TEXT_PREFIX "\"");
    for (text += strlen(TEXT_PREFIX); parsed.length < WEFT_MAX_ADDRESS &&
                                      isxdigit((uint8_t)text[0]) && isxdigit((uint8_t)text[1]);
         text += 2)
        parsed.bytes[parsed.length++] = hex_value(text[0]) << 4 | hex_value(text[1]);
    if (text[strspn(text, " \t\r\n")] || address_read(parsed.bytes, parsed.length, &who))
        return weft_fail(WEFT_ERR_INVALID, "the address is cut short or mistyped: copy all of it");
    *address = parsed;
    return WEFT_OK;
}
