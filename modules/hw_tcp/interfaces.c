#include "interfaces.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <linux/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* ---- Addresses ---- */

static int family_of(const struct ip *ip)
{
    return ip->length == 4 ? AF_INET : AF_INET6;
}

struct ip ip_of(const void *bytes, uint8_t length)
{
    struct ip ip = {.length = length};
    memcpy(ip.bytes, bytes, length);
    return ip;
}

bool ip_shares_prefix(const struct ip *a, const struct ip *b, unsigned bits)
{
    if (a->length != b->length || memcmp(a->bytes, b->bytes, bits / 8) != 0)
        return false;
    return bits % 8 == 0 || (a->bytes[bits / 8] ^ b->bytes[bits / 8]) >> (8 - bits % 8) == 0;
}

bool ip_equal(const struct ip *a, const struct ip *b)
{
    return ip_shares_prefix(a, b, 8u * a->length);
}

struct ip ip_from_socket(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET)
        return ip_of(&((const struct sockaddr_in *)address)->sin_addr, 4);
    const struct in6_addr *v6 = &((const struct sockaddr_in6 *)address)->sin6_addr;
    return IN6_IS_ADDR_V4MAPPED(v6) ? ip_of(v6->s6_addr + 12, 4) : ip_of(v6, 16);
}

socklen_t ip_to_socket(const struct ip *ip, uint16_t port, union socket_address *address)
{
    if (ip->length == 4) {
        address->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
        memcpy(&address->v4.sin_addr, ip->bytes, 4);
        return sizeof(address->v4);
    }
    address->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port)};
    memcpy(&address->v6.sin6_addr, ip->bytes, 16);
    return sizeof(address->v6);
}

bool ip_is_loopback(const struct ip *ip)
{
    return ip->length == 4 ? ip->bytes[0] == 127 : memcmp(ip->bytes, &in6addr_loopback, 16) == 0;
}

bool ip_is_local(const struct ip *ip, const struct interfaces *here)
{
    for (size_t i = 0; i < here->count; i++)
        if (ip_equal(ip, &here->all[i].ip))
            return true;
    return ip_is_loopback(ip);
}

const char *ip_format(const struct ip *ip, uint16_t port, char text[IP_TEXT_SIZE])
{
    char bare[INET6_ADDRSTRLEN];

    inet_ntop(family_of(ip), ip->bytes, bare, sizeof(bare));
    if (port == 0)
        snprintf(text, IP_TEXT_SIZE, "%s", bare);
    else
        snprintf(text, IP_TEXT_SIZE, ip->length == 4 ? "%s:%u" : "[%s]:%u", bare, port);
    return text;
}

/* ---- The host ---- */

/* These carry the same address on every host, so they rarely lead to a peer. */
static bool is_container_bridge(const char *name)
{
    static const char *const prefixes[] = {"docker", "br-", "virbr", "podman", "cni", "lxcbr"};

    for (size_t i = 0; i < sizeof(prefixes) / sizeof(*prefixes); i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

static bool describe(const struct ifaddrs *entry, struct interface *interface)
{
    const struct sockaddr *address = entry->ifa_addr;
    if (!address || !entry->ifa_netmask || !(entry->ifa_flags & IFF_UP) ||
        (address->sa_family != AF_INET && address->sa_family != AF_INET6))
        return false;

    /* IFF_RUNNING alone follows the carrier by up to a second. */
    *interface = (struct interface){.ip = ip_from_socket(address),
                                    .loopback = entry->ifa_flags & IFF_LOOPBACK,
                                    .carrier = entry->ifa_flags & (IFF_RUNNING | IFF_LOWER_UP),
                                    .container_bridge = is_container_bridge(entry->ifa_name)};
    snprintf(interface->name, sizeof(interface->name), "%s", entry->ifa_name);
    struct ip mask = ip_from_socket(entry->ifa_netmask);
    for (unsigned i = 0; i < mask.length; i++)
        interface->prefix_bits += (unsigned)__builtin_popcount(mask.bytes[i]);
    /* A link-local IPv6 address is useless without a scope, which only the peer could know. */
    return interface->ip.length == 4 ||
           !IN6_IS_ADDR_LINKLOCAL(&((const struct sockaddr_in6 *)address)->sin6_addr);
}

enum {
    RANKS = 8
};

bool interface_doubtful(const struct interface *interface)
{
    bool link_local = ip_shares_prefix(&interface->ip, &(struct ip){4, {169, 254}}, 16);
    return interface->container_bridge || !interface->carrier || link_local;
}

static unsigned rank(const struct interface *interface)
{
    return 4u * interface->loopback + 2u * interface_doubtful(interface) +
           (interface->ip.length == 16);
}

int interfaces_scan(struct interfaces *interfaces)
{
    struct ifaddrs *entries;
    size_t room = 1;

    if (getifaddrs(&entries) != 0)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot list the network interfaces: %s",
                         strerror(errno));
    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next)
        room++;
    *interfaces = (struct interfaces){.all = calloc(room, sizeof(struct interface))};
    for (unsigned wanted = 0; interfaces->all && wanted < RANKS; wanted++) {
        for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next) {
            struct interface *next = &interfaces->all[interfaces->count];
            interfaces->count += describe(entry, next) && rank(next) == wanted;
        }
    }
    freeifaddrs(entries);
    return interfaces->all ? WEFT_OK : weft_fail(WEFT_ERR_NO_MEMORY, "out of memory");
}

void interfaces_free(struct interfaces *interfaces)
{
    free(interfaces->all);
}
