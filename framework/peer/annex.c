#include "peer.h"

const uint8_t *weft_link_annex(const struct weft_link *link, uint32_t *length)
{
    const struct peer *peer = ((const struct link *)link)->peer;

    return address_annex(peer->address, peer->address_length, address_tag(link->port->device),
                         length);
}
