/* Which link a new ring belongs to.
 *
 * Each side makes its own ring, and either may close a link and start afresh at any time. A ring
 * joins a link only if nothing shows that they are from different starts. */
#include "shm.h"

bool knows_secret(const struct port *port, const uint8_t secret[WEFT_SECRET_SIZE])
{
    uint8_t difference = 0;

    for (int i = 0; i < WEFT_SECRET_SIZE; i++)
        difference |= secret[i] ^ port->public->identity->secret[i];
    return difference == 0;
}

int admit_find(struct port *port, const void *address, size_t length, struct peer **found)
{
    struct weft_link *link = weft_port_link(port->public, address, length);

    if (!link)
        return EPROTO;
    *found = peer_of(link);
    return *found ? 0 : ENOMEM;
}

/* A peer hangs up its own ring before it refuses ours, so a call that is not over after that is of
 * a later start. One that is over may hold the last words of this link. */
bool admit_later(struct peer *peer, bool refuses, bool over)
{
    bool ending = refuses || peer->state == PEER_GONE;

    if (!peer->in.frames && peer->state != PEER_FAILED && (over || !ending))
        return false;
    peer_gone(peer);
    return true;
}

void admit_fail(struct port *port, const void *address, size_t length, int error)
{
    struct weft_link *link = weft_port_link(port->public, address, length);
    char text[ERROR_TEXT_SIZE];

    if (!link)
        return;
    if (link->state)
        ((struct peer *)link->state)->connecting = false;
    weft_link_fail(link, WEFT_ERR_SYSTEM, error, "cannot take the ring from it: %s",
                   shortage_explain(error, text));
}
