/* Finding the adapters' ports that are wanted, able and active, and have an IP address. */
#include "verbs.h"
#include <ctype.h>
#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <weft/kit/nearby.h>

#define MAX_CANDIDATES 64
#define SEPARATORS ", \t"

struct search {
    const char *wanted; /* NULL: any */
    struct outlet candidates[MAX_CANDIDATES];
    size_t count;
    char refusals[512];
    bool locked_out; /* a device is there, but does not open */
};

/* ---- The option ---- */

struct wish {
    const char *name;
    size_t name_length;
    unsigned long port_number; /* 0: any */
    bool well_formed;
};

/* Reads the next NAME or NAME:PORT, and returns false at the end. */
static bool next_wish(const char **text, struct wish *wish)
{
    const char *name = *text + strspn(*text, SEPARATORS);
    const size_t length = strcspn(name, SEPARATORS);
    char *end;

    *wish = (struct wish){name, strcspn(name, SEPARATORS ":")};
    *text = name + length;
    wish->well_formed = wish->name_length == length;
    if (!wish->well_formed && wish->name_length && isdigit((uint8_t)name[wish->name_length + 1])) {
        wish->port_number = strtoul(name + wish->name_length + 1, &end, 10);
        wish->well_formed =
            end == *text && wish->port_number >= 1 && wish->port_number <= UINT8_MAX;
    }
    return length > 0;
}

const char *device_list_check(const char *text)
{
    struct wish wish;
    bool good = false;

    while (next_wish(&text, &wish) && (good = wish.well_formed))
        continue;
    return good ? NULL : "auto, or a list of devices with optional ports, such as rxe0, mlx5_1:2";
}

/* With port_number 0, whether any of its ports is. */
static bool is_wanted(const char *wanted, const char *name, unsigned port_number)
{
    for (struct wish wish; wanted && next_wish(&wanted, &wish);)
        if (strlen(name) == wish.name_length && strncmp(name, wish.name, wish.name_length) == 0 &&
            (!port_number || !wish.port_number || wish.port_number == port_number))
            return true;
    return !wanted;
}

/* ---- Candidates ---- */

static void refuse(struct search *search, struct ibv_device *adapter, unsigned port_number,
                   const char *why)
{
    const size_t used = strlen(search->refusals);

    snprintf(search->refusals + used, sizeof(search->refusals) - used, "%s%s%s%.0u %s",
             used ? "; " : "", ibv_get_device_name(adapter), port_number ? ":" : "", port_number,
             why);
}

static void consider_ports(struct search *search, struct ibv_context *verbs,
                           const struct ibv_device_attr *limits)
{
    for (unsigned number = 1; number <= limits->phys_port_cnt; number++) {
        struct ibv_port_attr port;

        if (!is_wanted(search->wanted, ibv_get_device_name(verbs->device), number))
            continue;
        if (ibv_query_port(verbs, (uint8_t)number, &port) != 0 || port.state != IBV_PORT_ACTIVE)
            refuse(search, verbs->device, number,
                   "is not active (check its cable, and on InfiniBand the subnet manager)");
        else if (search->count < MAX_CANDIDATES)
            search->candidates[search->count++] = (struct outlet){verbs->device, (uint8_t)number};
    }
}

static void consider(struct search *search, struct ibv_device *adapter)
{
    struct ibv_device_attr limits;
    struct ibv_context *verbs = NULL;

    if (!is_wanted(search->wanted, ibv_get_device_name(adapter), 0)) {
        refuse(search, adapter, 0, "is not in hw_verbs.device");
    } else if (adapter->transport_type != IBV_TRANSPORT_IB) {
        refuse(search, adapter, 0, "is neither InfiniBand nor RoCE");
    } else if (!(verbs = ibv_open_device(adapter)) || ibv_query_device(verbs, &limits) != 0) {
        refuse(search, adapter, 0, "cannot be opened (check the rights on /dev/infiniband)");
        search->locked_out = true;
    } else if (!limits.max_srq) {
        refuse(search, adapter, 0, "has no shared receive queue");
    } else {
        consider_ports(search, verbs, &limits);
    }
    if (verbs)
        ibv_close_device(verbs);
}

/* ---- Their addresses ---- */

/* A link-local address means nothing to a peer without the name of an interface. */
static bool is_usable(const struct ifaddrs *interface, int family)
{
    const union ip *ip = (const union ip *)interface->ifa_addr;

    return ip && ip->any.sa_family == family && !(interface->ifa_flags & IFF_LOOPBACK) &&
           interface->ifa_flags & IFF_UP &&
           (family == AF_INET || !IN6_IS_ADDR_LINKLOCAL(&ip->v6.sin6_addr));
}

/* Binding makes the kernel say which port and GID serve an address, also on a VLAN or a bond. */
static void offer_address(struct search *search, struct rdma_event_channel *manager,
                          const struct ifaddrs *interface)
{
    struct sockaddr *address = interface->ifa_addr;
    const size_t size =
        address->sa_family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
    struct rdma_cm_id *id;

    if (rdma_create_id(manager, &id, NULL, RDMA_PS_TCP) != 0)
        return;

    const bool served = rdma_bind_addr(id, address) == 0 && id->verbs;

    for (size_t i = 0; served && i < search->count; i++) {
        struct outlet *candidate = &search->candidates[i];

        if (candidate->ip.any.sa_family || candidate->port_number != id->port_num ||
            strcmp(candidate->adapter->name, id->verbs->device->name) != 0)
            continue;
        memcpy(&candidate->ip, address, size);
        if (interface->ifa_netmask)
            memcpy(&candidate->netmask, interface->ifa_netmask, size);
        candidate->gid = id->route.addr.addr.ibaddr.sgid;
    }
    rdma_destroy_id(id);
}

static int find_addresses(struct search *search)
{
    static const int families[] = {AF_INET, AF_INET6}; /* the shorter locator first */
    struct rdma_event_channel *manager = rdma_create_event_channel();
    struct ifaddrs *interfaces;

    if (!manager)
        return weft_fail(WEFT_ERR_SYSTEM,
                         "cannot open /dev/infiniband/rdma_cm: %s; try `modprobe rdma_ucm`",
                         strerror(errno));
    if (getifaddrs(&interfaces) != 0) {
        int status = weft_fail(WEFT_ERR_SYSTEM, "cannot list the interfaces: %s", strerror(errno));

        rdma_destroy_event_channel(manager);
        return status;
    }
    for (size_t i = 0; i < sizeof(families) / sizeof(*families); i++)
        for (const struct ifaddrs *at = interfaces; at; at = at->ifa_next)
            if (is_usable(at, families[i]))
                offer_address(search, manager, at);
    freeifaddrs(interfaces);
    rdma_destroy_event_channel(manager);
    return WEFT_OK;
}

/* ---- The choice ---- */

static int rank(struct device *device, struct search *search)
{
    struct nearby usable[MAX_CANDIDATES];
    size_t count = 0;

    for (struct outlet *at = search->candidates; at < search->candidates + search->count; at++)
        if (at->ip.any.sa_family)
            usable[count++] = (struct nearby){.path = at->adapter->ibdev_path, .item = at};
        else
            refuse(search, at->adapter, at->port_number,
                   "has no IP address (give one to its Ethernet or IPoIB interface)");
    /* An active port that cannot be used is worth a notice, even where the module is optional. */
    if (!count)
        return weft_fail(
            search->count || search->locked_out ? WEFT_ERR_HARDWARE : WEFT_ERR_NO_DEVICE,
            "no InfiniBand or RoCE device can be used: %s",
            *search->refusals ? search->refusals : "`ibv_devices` lists none that is wanted");
    device->seat_fd = nearby_choose(usable, count);
    device->usable_count = (uint32_t)MIN(count, WEFT_MAX_RAILS);
    for (uint32_t i = 0; i < device->usable_count; i++)
        device->usable[i] = *(const struct outlet *)usable[i].item;
    return WEFT_OK;
}

int device_choose(struct device *device, const char *wanted)
{
    struct search search = {.wanted = strcasecmp(wanted, "auto") == 0 ? NULL : wanted};

    device->adapters = ibv_get_device_list(NULL);
    for (struct ibv_device **at = device->adapters; at && *at; at++)
        consider(&search, *at);

    int status = search.count ? find_addresses(&search) : WEFT_OK;

    return status == WEFT_OK ? rank(device, &search) : status;
}
