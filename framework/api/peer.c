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
        peer_revive(peer);
        peer->inserted = true;
        peer->context = peer_context;
        *handle = peer->handle;
    }
    ep_leave(ep);
    return status;
}

/* The session outlives the handle: the peer does not know of the removal, and if it is inserted
 * again the msg_ids must still agree. It goes once the peer does. */
static void remove_peer(struct peer *peer)
{
    ops_fail_all(operations_of(peer), peer, WEFT_ERR_CANCELED, 0, "the peer was removed", 0);
    peer->session.held_since_ns = 0;
    peer->inserted = false;
    peer->context = NULL;
    peer_renew_handle(peer);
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
    const char *name =
        peer && peer->link ? link_port(peer->link)->device->module.public.name : NULL;

    ep_leave(ep);
    return name;
}
