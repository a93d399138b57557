/* This host's addresses, which of them an endpoint offers, and which of a peer's to try first.
 *
 * A locator is the port (2 bytes, big-endian), a byte of flags with the number of IPv4 addresses,
 * those addresses, and then perhaps one IPv6 address. More go in the annex: the number of IPv4
 * addresses, those, and then IPv6 addresses. */
#ifndef TCP_INTERFACES_H
#define TCP_INTERFACES_H

#include <net/if.h>
#include <netinet/in.h>
#include <weft/hardware.h>

#define MAX_CANDIDATES 15
#define MAX_LOCATOR 24 /* what 0.1.0 reads */
#define MAX_ROOM 46    /* in an address with no other hardware */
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

/* Where an endpoint listens. */
struct locator {
    uint16_t port;
    bool everywhere; /* on all of its host's addresses, loopback included */
    bool tls;
    bool incomplete; /* there was no room for some addresses */
    unsigned count;
    unsigned annexed; /* so many of them, at the end, go in the annex */
    struct ip candidates[MAX_CANDIDATES];
};

int interfaces_scan(struct interfaces *interfaces);
void interfaces_free(struct interfaces *interfaces);

/* For the option `interface`: NULL if the text is well formed, else what was expected. */
const char *interfaces_check_choice(const char *choice);

/* Whether the choice allows peers to come in through this address. */
bool interface_chosen(const struct interface *interface, const char *choice);

/* Fills in all but the port, for `room` bytes of an address. WEFT_ERR_NO_DEVICE if nothing matches.
 */
int locator_choose(const struct interfaces *interfaces, const char *choice, uint32_t room,
                   struct locator *locator);
bool locator_has(const struct locator *locator, const struct ip *ip);
/* Writes the port's locator and annex. */
void locator_encode(const struct locator *locator, struct weft_port *port);
bool locator_decode(const uint8_t *bytes, uint32_t length, struct locator *locator);
bool locator_decode_annex(const uint8_t *bytes, uint32_t length, struct locator *locator);

/* Turns a peer's candidates into the addresses to try from here, in order. */
void locator_plan(struct locator *peer, const struct interfaces *here);
/* Moves that address to the front. False if it is not among them. */
bool locator_prefer(struct locator *plan, const struct ip *ip);

socklen_t ip_to_socket(const struct ip *ip, uint16_t port, union socket_address *address);
bool ip_is_loopback(const struct ip *ip);
bool ip_is_local(const struct ip *ip, const struct interfaces *here);
struct ip ip_from_socket(const struct sockaddr *address);

/* "10.0.0.1:80" or "[fd00::1]:80"; with port 0, the bare address. Returns `text`. */
const char *ip_format(const struct ip *ip, uint16_t port, char text[IP_TEXT_SIZE]);

#endif
