/* An endpoint's own name, and Weft's handles for the entries of its address vector. */
#include "endpoint.h"

static int make_room(struct endpoint *ep)
{
    size_t count = ep->av->capacity;
    weft_peer_t *peers = reallocarray(ep->peers, count, sizeof *peers);

    if (!peers)
        return -FI_ENOMEM;
    ep->peers = peers;
    while (ep->peer_count < count)
        peers[ep->peer_count++] = WEFT_ANY_PEER;
    return 0;
}

int peer_learn(struct endpoint *ep, fi_addr_t index)
{
    struct weft_address address;

    if (!av_address(ep->av, index, &address))
        return -FI_EINVAL;
    if (index >= ep->peer_count && make_room(ep))
        return -FI_ENOMEM;
    void *peer_context = (void *)(uintptr_t)(index + 1);
    return call_result(weft_peer_insert(ep->weft, &address, peer_context, &ep->peers[index]));
}

int peers_learn_all(struct endpoint *ep)
{
    struct weft_address address;
    int result = 0;

    for (fi_addr_t index = 0; index < ep->av->capacity && !result; index++)
        if (av_address(ep->av, index, &address))
            result = peer_learn(ep, index);
    return result;
}

void peer_forget(struct endpoint *ep, fi_addr_t index)
{
    if (!peer_known(ep, index))
        return;
    weft_peer_remove(ep->weft, ep->peers[index]);
    ep->peers[index] = WEFT_ANY_PEER;
}

static int get_name(struct fid *fid, void *buffer, size_t *size)
{
    struct endpoint *ep = OBJECT(endpoint, fid);
    struct weft_address address;
    size_t room = *size;

    weft_ep_address(ep->weft, &address);
    *size = ep->domain->address_size;
    memset(address.bytes + address.length, 0, *size - address.length);
    if (room)
        memcpy(buffer, address.bytes, room < *size ? room : *size);
    return room < *size ? -FI_ETOOSMALL : 0;
}

/* The rest is for connected endpoints. */

static int no_set_name(struct fid *fid, void *address, size_t size)
{
    return -FI_ENOSYS;
}

static int no_get_peer(struct fid_ep *ep, void *address, size_t *size)
{
    return -FI_ENOSYS;
}

static int no_connect(struct fid_ep *ep, const void *address, const void *data, size_t size)
{
    return -FI_ENOSYS;
}

static int no_accept(struct fid_ep *ep, const void *data, size_t size)
{
    return -FI_ENOSYS;
}

static int no_shutdown(struct fid_ep *ep, uint64_t flags)
{
    return -FI_ENOSYS;
}

static int no_join(struct fid_ep *ep, const void *address, uint64_t flags, struct fid_mc **group,
                   void *context)
{
    return -FI_ENOSYS;
}

struct fi_ops_cm naming_ops = {
    .size = sizeof naming_ops,
    .setname = no_set_name,
    .getname = get_name,
    .getpeer = no_get_peer,
    .connect = no_connect,
    .accept = no_accept,
    .shutdown = no_shutdown,
    .join = no_join,
};
