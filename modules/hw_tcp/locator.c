#include "locator.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#define LOCATOR_HEADER 3
#define ANNEX_HEADER 3 /* with its tag and length */
#define LOCATOR_EVERYWHERE 0x80
#define LOCATOR_TLS 0x40
#define LOCATOR_INCOMPLETE 0x20
#define LOCATOR_V4_COUNT 0x07
#define SEPARATORS ", \t"

/* ---- The option `interface`: "auto", or a list of names, addresses and subnets ---- */

struct term {
    char text[IP_TEXT_SIZE];
    struct ip subnet; /* of length 0 for a name */
    unsigned bits;
};

static bool parse_subnet(struct term *term)
{
    char *slash = strchr(term->text, '/');
    if (slash)
        *slash = '\0';
    if (inet_pton(AF_INET, term->text, term->subnet.bytes) == 1)
        term->subnet.length = 4;
    else if (inet_pton(AF_INET6, term->text, term->subnet.bytes) == 1)
        term->subnet.length = 16;
    else
        return !slash && strlen(term->text) < IF_NAMESIZE;

    term->bits = 8u * term->subnet.length;
    if (!slash)
        return true;
    char *end;
    unsigned long bits = strtoul(slash + 1, &end, 10);
    bool good = end != slash + 1 && *end == '\0' && bits <= term->bits;
    term->bits = (unsigned)bits;
    return good;
}

/* Moves *rest past the next term. False at the end of the list, or at a malformed term. */
static bool next_term(const char **rest, struct term *term)
{
    *rest += strspn(*rest, SEPARATORS);
    size_t length = strcspn(*rest, SEPARATORS);
    if (length == 0 || length >= sizeof(term->text))
        return false;
    *term = (struct term){0};
    memcpy(term->text, *rest, length);
    if (!parse_subnet(term))
        return false;
    *rest += length;
    return true;
}

static bool term_matches(const struct term *term, const struct interface *interface)
{
    return term->subnet.length ? ip_shares_prefix(&term->subnet, &interface->ip, term->bits)
                               : strcmp(term->text, interface->name) == 0;
}

static bool is_auto(const char *choice)
{
    return strcasecmp(choice, "auto") == 0;
}

const char *interfaces_check_choice(const char *choice)
{
    struct term term;
    unsigned terms = 0;

    while (next_term(&choice, &term))
        terms++;
    return terms && *choice == '\0' ? NULL
                                    : "auto, or interface names and subnets such as 10.1.0.0/16";
}

bool interface_chosen(const struct interface *interface, const char *choice)
{
    struct term term;

    if (is_auto(choice))
        return true;
    while (next_term(&choice, &term))
        if (term_matches(&term, interface))
            return true;
    return false;
}

/* ---- Locators ---- */

bool locator_has(const struct locator *locator, const struct ip *ip)
{
    for (unsigned i = 0; i < locator->count; i++)
        if (ip_equal(&locator->candidates[i], ip))
            return true;
    return false;
}

static uint32_t size_of(const struct ip *first, const struct ip *end)
{
    uint32_t size = 0;

    while (first < end)
        size += first++->length;
    return size;
}

/* The first address is offered even without room, so that the core says what is wrong. */
static void offer(struct locator *locator, const struct ip *ip, uint32_t room)
{
    struct ip *end = locator->candidates + locator->count, *annex = end - locator->annexed;
    uint32_t size = LOCATOR_HEADER + size_of(locator->candidates, annex) + ip->length;
    bool annexed = size > MAX_LOCATOR;
    struct ip *place = annexed ? end : annex;

    if (locator_has(locator, ip))
        return;
    size += size_of(annex, end) + (annexed || locator->annexed ? ANNEX_HEADER : 0);
    if (locator->count && size > (room < MAX_ROOM ? room : MAX_ROOM)) {
        locator->incomplete = true;
        return;
    }
    memmove(place + 1, place, (size_t)(end - place) * sizeof(*ip));
    *place = *ip;
    locator->count++;
    locator->annexed += annexed;
}

/* A further address of an interface rarely leads anywhere new. */
static bool is_alias(const struct interfaces *interfaces, const struct interface *interface)
{
    for (const struct interface *other = interfaces->all; other < interface; other++)
        if (other->ip.length == interface->ip.length && strcmp(other->name, interface->name) == 0)
            return true;
    return false;
}

static void offer_all(struct locator *locator, const struct interfaces *interfaces, uint32_t room)
{
    for (int late = 0; late < 2; late++) {
        for (size_t i = 0; i < interfaces->count; i++) {
            const struct interface *interface = &interfaces->all[i];
            if (!ip_is_loopback(&interface->ip) &&
                late == (interface_doubtful(interface) || is_alias(interfaces, interface)))
                offer(locator, &interface->ip, room);
        }
    }
}

/* One loopback address is as good as two. */
static void offer_matches(struct locator *locator, const struct interfaces *interfaces,
                          const struct term *term, uint32_t room)
{
    bool has_loopback = false;
    for (size_t i = 0; i < interfaces->count; i++) {
        const struct interface *interface = &interfaces->all[i];
        bool loopback = ip_is_loopback(&interface->ip);
        if (!term_matches(term, interface) || (loopback && has_loopback))
            continue;
        has_loopback |= loopback;
        offer(locator, &interface->ip, room);
    }
}

int locator_choose(const struct interfaces *interfaces, const char *choice, uint32_t room,
                   struct locator *locator)
{
    *locator = (struct locator){.everywhere = is_auto(choice)};
    if (locator->everywhere) {
        offer_all(locator, interfaces, room);
        if (interfaces->count == 0)
            return weft_fail(WEFT_ERR_NO_DEVICE, "no network interface is up, not even loopback; "
                                                 "try `ip link set lo up`");
        return WEFT_OK;
    }
    struct term term;
    for (const char *rest = choice; next_term(&rest, &term);)
        offer_matches(locator, interfaces, &term, room);
    if (locator->count == 0)
        return weft_fail(WEFT_ERR_NO_DEVICE,
                         "hw_tcp.interface = %s matches no interface that is up and has an "
                         "address; `weft info` lists those that do",
                         choice);
    return WEFT_OK;
}

/* Adds the number of IPv4 addresses to the byte before `bytes`. Returns how many bytes it wrote. */
static uint32_t encode_addresses(const struct ip *first, const struct ip *end, uint8_t *bytes)
{
    uint32_t length = 0;

    for (unsigned size = 4; size <= 16; size += 12) {
        for (const struct ip *ip = first; ip < end; ip++) {
            if (ip->length != size)
                continue;
            memcpy(bytes + length, ip->bytes, size);
            length += size;
            bytes[-1] += size == 4;
        }
    }
    return length;
}

void locator_encode(const struct locator *locator, struct weft_port *port)
{
    const struct ip *end = locator->candidates + locator->count, *annex = end - locator->annexed;
    uint8_t *bytes = port->locator;

    bytes[0] = (uint8_t)(locator->port >> 8);
    bytes[1] = (uint8_t)locator->port;
    bytes[2] = (locator->everywhere ? LOCATOR_EVERYWHERE : 0) | (locator->tls ? LOCATOR_TLS : 0) |
               (locator->incomplete ? LOCATOR_INCOMPLETE : 0);
    port->locator_length =
        LOCATOR_HEADER + encode_addresses(locator->candidates, annex, bytes + LOCATOR_HEADER);
    port->annex[0] = 0;
    port->annex_length = locator->annexed ? 1 + encode_addresses(annex, end, port->annex + 1) : 0;
}

static bool decode_addresses(const uint8_t *bytes, uint32_t length, unsigned v4_count,
                             struct locator *locator)
{
    if (length < 4 * v4_count || (length - 4 * v4_count) % 16)
        return false;
    for (uint32_t at = 0, size; at < length; at += size) {
        if (locator->count == MAX_CANDIDATES)
            return false;
        size = at < 4 * v4_count ? 4 : 16;
        locator->candidates[locator->count++] = ip_of(bytes + at, (uint8_t)size);
    }
    return true;
}

bool locator_decode(const uint8_t *bytes, uint32_t length, struct locator *locator)
{
    if (length < LOCATOR_HEADER || length > MAX_LOCATOR)
        return false;
    *locator = (struct locator){.port = (uint16_t)(bytes[0] << 8 | bytes[1]),
                                .everywhere = bytes[2] & LOCATOR_EVERYWHERE,
                                .tls = bytes[2] & LOCATOR_TLS,
                                .incomplete = bytes[2] & LOCATOR_INCOMPLETE};
    return decode_addresses(bytes + LOCATOR_HEADER, length - LOCATOR_HEADER,
                            bytes[2] & LOCATOR_V4_COUNT, locator) &&
           locator->port != 0 && (locator->count > 0 || locator->everywhere);
}

bool locator_decode_annex(const uint8_t *bytes, uint32_t length, struct locator *locator)
{
    return length > 0 && decode_addresses(bytes + 1, length - 1, bytes[0], locator);
}

enum distance {
    NEIGHBOUR,
    ROUTED,
    OURSELVES,
    DISTANCES
};

static enum distance distance_to(const struct ip *ip, const struct interfaces *here)
{
    if (ip_is_local(ip, here))
        return OURSELVES;
    for (size_t i = 0; i < here->count; i++)
        if (ip_shares_prefix(ip, &here->all[i].ip, here->all[i].prefix_bits))
            return NEIGHBOUR;
    return ROUTED;
}

/* A peer whose addresses are all ours can only be reached here. If just some are, it is elsewhere,
 * and they belong to a bridge that both hosts have. */
void locator_plan(struct locator *peer, const struct interfaces *here)
{
    struct locator offered = *peer;

    peer->count = 0;
    for (enum distance distance = NEIGHBOUR; distance < DISTANCES; distance++) {
        if (distance == OURSELVES && peer->count == 0 && peer->everywhere) {
            peer->candidates[peer->count++] = (struct ip){4, {127, 0, 0, 1}};
            return;
        }
        for (unsigned i = 0; i < offered.count; i++)
            if (distance_to(&offered.candidates[i], here) == distance)
                peer->candidates[peer->count++] = offered.candidates[i];
    }
}

bool locator_prefer(struct locator *plan, const struct ip *ip)
{
    for (unsigned i = 0; i < plan->count; i++) {
        if (ip_equal(&plan->candidates[i], ip)) {
            memmove(plan->candidates + 1, plan->candidates, i * sizeof(*ip));
            plan->candidates[0] = *ip;
            return true;
        }
    }
    return false;
}
