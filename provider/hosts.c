/* fi_getinfo()'s node and service.
 *
 * An endpoint's address holds a secret, so none follows from a host and a port. They give a "host
 * address", which can choose an endpoint's interface but cannot be sent to. */
#include "provider.h"
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>

#define MARK "weft host only"
#define ADDRESS_PREFIX "weft:"

struct host_address {
    char mark[16];
    char interface[IF_NAMESIZE]; /* empty: any */
};

_Static_assert(sizeof(struct host_address) <= RAW_ADDRESS_SIZE, "it must fit every format");

bool is_host_address(const void *address)
{
    return memcmp(address, MARK, sizeof MARK) == 0;
}

const char *host_interface(const struct fi_info *info)
{
    const struct host_address *host = info->src_addr;

    return host && info->src_addrlen >= sizeof *host && is_host_address(host) && *host->interface && !host->interface[IF_NAMESIZE - 1] ? host->interface : NULL;
}

static struct in6_addr as_ipv6(const struct sockaddr *address)
{
    struct in6_addr result = {.s6_addr = {[10] = 0xff, 0xff}};

    if (address->sa_family == AF_INET6)
        return ((const struct sockaddr_in6 *)address)->sin6_addr;
    result.s6_addr32[3] = ((const struct sockaddr_in *)address)->sin_addr.s_addr;
    return result;
}

/* Debian gives a host's own name an address in 127/8, which says nothing of the interface. */
static bool means_this_host(struct in6_addr address)
{
    return IN6_IS_ADDR_UNSPECIFIED(&address) ||
           (IN6_IS_ADDR_V4MAPPED(&address) &&
            (!address.s6_addr32[3] || address.s6_addr[12] == IN_LOOPBACKNET));
}

static const char *interface_with(const struct ifaddrs *all, struct in6_addr wanted)
{
    for (; all; all = all->ifa_next) {
        if (!all->ifa_addr ||
            (all->ifa_addr->sa_family != AF_INET && all->ifa_addr->sa_family != AF_INET6))
            continue;
        struct in6_addr address = as_ipv6(all->ifa_addr);
        if (IN6_ARE_ADDR_EQUAL(&address, &wanted))
            return all->ifa_name;
    }
    return means_this_host(wanted) ? "" : NULL;
}

static bool find_interface(const struct addrinfo *found, struct host_address *host)
{
    const char *name = NULL;
    struct ifaddrs *all;

    if (getifaddrs(&all))
        return false;
    for (; found && !name; found = found->ai_next)
        name = interface_with(all, as_ipv6(found->ai_addr));
    if (name)
        give_text(name, host->interface, sizeof host->interface);
    freeifaddrs(all);
    return name;
}

static bool resolve(const char *node, const char *service, uint64_t flags,
                    struct host_address *source)
{
    struct addrinfo *found, wanted = {.ai_socktype = SOCK_STREAM};

    wanted.ai_flags = flags & FI_NUMERICHOST ? AI_NUMERICHOST : 0;
    int error = getaddrinfo(node, service, &wanted, &found);
    if (error) {
        FI_INFO(&provider, FI_LOG_CORE, "node and service: %s\n", gai_strerror(error));
        return false;
    }
    bool good = !node || !(flags & FI_SOURCE) || find_interface(found, source);
    if (!good)
        FI_INFO(&provider, FI_LOG_CORE, "%s is not an address of this host\n", node);
    freeaddrinfo(found);
    return good;
}

/* Pads it with zeros to `size`. */
static bool give(const void *address, size_t length, size_t size, void **to, size_t *to_size)
{
    *to_size = length > size ? length : size;
    *to = calloc(1, *to_size);
    return *to && memcpy(*to, address, length);
}

int hosts_fill(struct fi_info *info, const char *node, const char *service, uint64_t flags,
               const struct fi_info *hints)
{
    size_t size = info->addr_format == FI_ADDR_EFA ? RAW_ADDRESS_SIZE : ADDRESS_SIZE;
    struct host_address source = {MARK}, host = {MARK};
    struct weft_address peer = {0};
    bool good, names_peer = (node || service) && !(flags & FI_SOURCE);

    if (node && strncmp(node, ADDRESS_PREFIX, strlen(ADDRESS_PREFIX)) == 0) {
        if (!names_peer || service || weft_address_parse(node, &peer) || peer.length > size)
            return -FI_ENODATA;
    } else if ((node || service) && !resolve(node, service, flags, &source)) {
        return -FI_ENODATA;
    }

    if (hints->src_addr && hints->src_addrlen && !(flags & FI_SOURCE))
        good = give(hints->src_addr, hints->src_addrlen, 0, &info->src_addr, &info->src_addrlen);
    else
        good = give(&source, sizeof source, size, &info->src_addr, &info->src_addrlen);

    if (peer.length)
        good &= give(peer.bytes, peer.length, peer.length == RAW_ADDRESS_SIZE ? 0 : size,
                     &info->dest_addr, &info->dest_addrlen);
    else if (hints->dest_addr && hints->dest_addrlen)
        good &=
            give(hints->dest_addr, hints->dest_addrlen, 0, &info->dest_addr, &info->dest_addrlen);
    else if (names_peer)
        good &= give(&host, sizeof host, size, &info->dest_addr, &info->dest_addrlen);
    return good ? 0 : -FI_ENOMEM;
}
