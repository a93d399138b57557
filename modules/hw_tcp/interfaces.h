/* IP addresses, and those that this host has. */
#ifndef TCP_INTERFACES_H
#define TCP_INTERFACES_H

#include <net/if.h>
#include <netinet/in.h>
#include <weft/hardware.h>

#define IP_TEXT_SIZE (INET6_ADDRSTRLEN + 8)

struct ip {
    uint8_t length; /* 4 or 16 */
    uint8_t bytes[16];
};

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct interface {
    char name[IF_NAMESIZE];
    struct ip ip;
    unsigned prefix_bits;
    bool loopback;
    bool carrier;
    bool container_bridge;
};

/* One entry for each address of an interface that is up, the most promising first. */
struct interfaces {
    struct interface *all;
    size_t count;
};

int interfaces_scan(struct interfaces *interfaces);
void interfaces_free(struct interfaces *interfaces);
/* Whether it is unlikely to lead to a peer. */
bool interface_doubtful(const struct interface *interface);

struct ip ip_of(const void *bytes, uint8_t length);
bool ip_equal(const struct ip *a, const struct ip *b);
bool ip_shares_prefix(const struct ip *a, const struct ip *b, unsigned bits);
socklen_t ip_to_socket(const struct ip *ip, uint16_t port, union socket_address *address);
bool ip_is_loopback(const struct ip *ip);
bool ip_is_local(const struct ip *ip, const struct interfaces *here);
struct ip ip_from_socket(const struct sockaddr *address);

/* "10.0.0.1:80" or "[fd00::1]:80"; with port 0, the bare address. Returns `text`. */
const char *ip_format(const struct ip *ip, uint16_t port, char text[IP_TEXT_SIZE]);

#endif
