/* Which of its host's addresses an endpoint offers, and which of a peer's to try first.
 *
 * A locator is the port (2 bytes, big-endian), a byte of flags with the number of IPv4 addresses,
 * those addresses, and then perhaps one IPv6 address. More go in the annex: the number of IPv4
 * addresses, those, and then IPv6 addresses. */
#ifndef TCP_LOCATOR_H
#define TCP_LOCATOR_H

#include "interfaces.h"

#define MAX_CANDIDATES 15
#define MAX_LOCATOR 24 /* what 0.1.0 reads */
#define MAX_ROOM 46    /* in an address with no other hardware */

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

/* For the option `interface`: NULL if the text is well formed, else what was expected. */
const char *interfaces_check_choice(const char *choice);

/* Whether the choice allows peers to come in through this address. */
bool interface_chosen(const struct interface *interface, const char *choice);

/* Fills in all but the port, for `room` bytes of an address. WEFT_ERR_NO_DEVICE: no match. */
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

#endif
