/* An endpoint's own name, and Weft's handles for the entries of its address vector. */
#include "endpoint.h"

static bool make_room(struct endpoint *ep)
{
    size_t count = ep->av->capacity;
    struct peer *peers = reallocarray(ep->peers, count, sizeof *peers);

    if (!peers)
        return false;
    ep->peers = peers;
    while (ep->peer_count < count)
        peers[ep->peer_count++] = (struct peer){WEFT_ANY_PEER};
    return true;
}

static struct contact *contact_at(const struct endpoint *ep, fi_addr_t index)
{
    return index < ep->peer_count ? ep->peers[index].contact : NULL;
}

/* Needs the address vector's lock. */
static int make_contact(struct endpoint *ep, fi_addr_t index)
{
    if (contact_at(ep, index))
        return 0;
    struct contact *contact =
        index < ep->peer_count || make_room(ep) ? malloc(sizeof *contact) : NULL;
    if (!contact)
        return -FI_ENOMEM;
    *contact = (struct contact){.ep = ep, .handle = WEFT_ANY_PEER};
    keyed_append(&ep->av->contacts, &contact->in_av, contact_key(index));
    ep->peers[index].contact = contact;
    return 0;
}

static void drop_contact(struct endpoint *ep, struct peer *peer)
{
    pthread_mutex_lock(&ep->av->lock);
    keyed_remove(&ep->av->contacts, &peer->contact->in_av);
    pthread_mutex_unlock(&ep->av->lock);
    free(peer->contact);
    *peer = (struct peer){WEFT_ANY_PEER};
}

static void resume(struct peer *peer)
{
    peer->handle = peer->contact->handle;
    peer->contact->loss = LOSS_NONE;
}

int peer_learn(struct endpoint *ep, fi_addr_t index)
{
    struct weft_address address;

    pthread_mutex_lock(&ep->av->lock);
    int result = av_address(ep->av, index, &address) ? make_contact(ep, index) : -FI_EINVAL;
    pthread_mutex_unlock(&ep->av->lock);
    if (result)
        return result;
    struct peer *peer = &ep->peers[index];
    void *peer_context = (void *)(uintptr_t)(index + 1);
    int status = weft_peer_insert(ep->weft, &address, peer_context, &peer->contact->handle);
    if (!status)
        resume(peer);
    return call_result(status);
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
    struct peer *peer = &ep->peers[index];

    if (peer->contact->handle != WEFT_ANY_PEER)
        weft_peer_remove(ep->weft, peer->contact->handle);
    drop_contact(ep, peer);
}

void peers_fini(struct endpoint *ep)
{
    for (size_t i = 0; i < ep->peer_count; i++)
        if (ep->peers[i].contact)
            drop_contact(ep, &ep->peers[i]);
    free(ep->peers);
    ep->peer_count = 0;
}

/* A new session must not hide the loss of the old one. And an inject that is retried until a peer
 * answers has only its own result by which to learn that none will. */
static bool starts_afresh(const struct contact *contact, uint32_t kind, uint32_t flags)
{
    return kind != WEFT_RECV && contact->loss >= (flags & WEFT_NOW ? LOSS_TOLD : LOSS_IN_EVENT);
}

int peer_find(struct endpoint *ep, uint32_t kind, uint32_t flags, fi_addr_t index,
              weft_peer_t *peer)
{
    *peer = WEFT_ANY_PEER;
    if (!ep->enabled)
        return -FI_EOPBADSTATE;
    if (kind == WEFT_RECV && (!ep->directed || index == FI_ADDR_UNSPEC))
        return 0;
    const struct contact *contact = contact_at(ep, index);
    if (!contact || contact->handle == WEFT_ANY_PEER || starts_afresh(contact, kind, flags)) {
        int result = peer_learn(ep, index);
        if (result)
            return result;
    } else if (kind != WEFT_RECV) {
        resume(&ep->peers[index]); /* Weft says whether it is still lost */
    }
    *peer = ep->peers[index].contact->handle;
    return 0;
}

struct contact *contact_of(const struct endpoint *ep, const struct weft_completion *done)
{
    struct contact *contact = contact_at(ep, peer_index(done->peer_context));

    return contact && contact->handle == done->peer ? contact : NULL;
}

void contact_lose(struct contact *contact, enum loss loss)
{
    if (!contact)
        return;
    if (loss > contact->loss)
        contact->loss = loss;
    contact->ep->peers[contact->in_av.key.high].handle = WEFT_ANY_PEER;
}

int peer_refused(struct endpoint *ep, fi_addr_t index, int status)
{
    if (is_loss(status))
        contact_lose(contact_at(ep, index), LOSS_TOLD);
    return call_failed(status);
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
