/* A locator is the listener's port and IP address, in network order. Its length tells the family.
 */
#include "verbs.h"
#include <arpa/inet.h>
#include <string.h>

#define PORT_SIZE sizeof(in_port_t)

enum nearness {
    NOWHERE,
    ROUTED,
    SAME_SUBNET
};

uint32_t locator_encode(const union ip *ip, uint8_t *bytes)
{
    const bool is_v4 = ip->any.sa_family == AF_INET;
    const size_t size = is_v4 ? sizeof(ip->v4.sin_addr) : sizeof(ip->v6.sin6_addr);

    memcpy(bytes, is_v4 ? &ip->v4.sin_port : &ip->v6.sin6_port, PORT_SIZE);
    memcpy(bytes + PORT_SIZE, is_v4 ? (const void *)&ip->v4.sin_addr : &ip->v6.sin6_addr, size);
    return (uint32_t)(PORT_SIZE + size);
}

bool locator_decode(const uint8_t *bytes, uint32_t length, union ip *ip)
{
    memset(ip, 0, sizeof(*ip));
    if (length == PORT_SIZE + sizeof(ip->v4.sin_addr)) {
        ip->v4.sin_family = AF_INET;
        memcpy(&ip->v4.sin_port, bytes, PORT_SIZE);
        memcpy(&ip->v4.sin_addr, bytes + PORT_SIZE, length - PORT_SIZE);
    } else if (length == PORT_SIZE + sizeof(ip->v6.sin6_addr)) {
        ip->v6.sin6_family = AF_INET6;
        memcpy(&ip->v6.sin6_port, bytes, PORT_SIZE);
        memcpy(&ip->v6.sin6_addr, bytes + PORT_SIZE, length - PORT_SIZE);
    }
    return ip->any.sa_family != AF_UNSPEC;
}

uint32_t locator_nearness(const struct weft_device *core, const uint8_t *bytes, uint32_t length)
{
    const struct outlet *outlet = &((const struct device *)core->module->state)->outlet;
    uint8_t ours[sizeof(union ip)], mask[sizeof(union ip)];
    union ip netmask = outlet->netmask;

    netmask.any.sa_family = outlet->ip.any.sa_family;
    if (locator_encode(&outlet->ip, ours) != length || locator_encode(&netmask, mask) != length)
        return NOWHERE;
    for (size_t i = PORT_SIZE; i < length; i++)
        if ((ours[i] ^ bytes[i]) & mask[i])
            return ROUTED;
    return SAME_SUBNET;
}

const char *ip_text(const union ip *ip, char text[INET6_ADDRSTRLEN])
{
    const bool is_v4 = ip->any.sa_family == AF_INET;

    return inet_ntop(ip->any.sa_family, is_v4 ? (const void *)&ip->v4.sin_addr : &ip->v6.sin6_addr,
                     text, INET6_ADDRSTRLEN);
}
