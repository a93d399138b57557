#include "rails.h"

const uint8_t *weft_link_annex(const struct weft_link *link, uint32_t *length)
{
    const struct peer *peer = ((const struct link *)link)->peer;

    if (link_is_rail((const struct link *)link))
        return NULL;
    return address_annex(peer->address, peer->address_length, address_tag(link->port->device),
                         length);
}
