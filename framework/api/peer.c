/* The application's calls about peers. */
#include "engine/ep.h"

int weft_peer_insert(struct weft_ep *ep, const struct weft_address *address, void *peer_context,
                     weft_peer_t *handle)
{
    struct peer *peer = NULL;

    if (!address || !handle)
        return weft_fail(WEFT_ERR_INVALID, "weft_peer_insert() was given NULL");

    int status = ep_enter(ep);

    if (status)
        return status;
    status = peer_meet(&ep->station, address->bytes, address->length, &peer);
    if (peer) {
        /* It was only being got rid of. */
        if (peer->state == PEER_DYING && peer->way.status == WEFT_ERR_CANCELED && !peer->inserted)
            session_fail(peer);
        peer_revive(peer);
        peer->inserted = true;
        peer->context = peer_context;
        *handle = peer->handle;
    }
    ep_leave(ep);
    return status;
}

/* The session outlives the handle until the peer has agreed to end it, since it may be sending. */
static void remove_peer(struct peer *peer)
{
    ops_fail_all(operations_of(peer), peer, WEFT_ERR_CANCELED, 0, "the peer was removed", 0);
    peer->session.held_since_ns = 0;
    peer->inserted = false;
    peer->context = NULL;
    peer_renew_handle(peer);
    parting_begin(peer);
    peer_reap(peer);
}

int weft_peer_remove(struct weft_ep *ep, weft_peer_t handle)
{
    int status = ep_enter(ep);

    if (status)
        return status;

    struct peer *peer = peer_find(&ep->station, handle);

    if (peer)
        remove_peer(peer);
    else
        status = peer_unknown(handle);
    ep_leave(ep);
    return status;
}

const char *weft_peer_hardware(struct weft_ep *ep, weft_peer_t handle)
{
    if (ep_enter(ep))
        return NULL;

    const struct peer *peer = peer_find(&ep->station, handle);
    const char *name = peer && peer->link ? port_name(link_port(peer->link)) : NULL;

    ep_leave(ep);
    return name;
}

int weft_peer_break_link(struct weft_ep *ep, weft_peer_t handle)
{
    int status = ep_enter(ep);

    if (status)
        return status;

    struct peer *peer = peer_find(&ep->station, handle);

    if (!peer)
        status = peer_unknown(handle);
    else if (peer->link)
        link_break(peer->link, weft_fail(WEFT_ERR_LINK_DOWN, "the application broke the link"), 0);
    ep_leave(ep);
    return status;
}
