/* Protection domains and their address handles. */
#include <stdlib.h>
#include <string.h>

#include "sim.h"

static int claim_pd(owner_t owner)
{
    for (int slot = 0; slot < FABRIC_PDS; slot++) {
        struct fabric_pd *pd = &self.fabric->pds[slot];

        if (!pd->owner) {
            memset(pd, 0, sizeof(*pd));
            pd->owner = owner;
            return slot;
        }
    }
    return -1;
}

EXPORT struct ibv_pd *ibv_alloc_pd(struct ibv_context *ibv)
{
    struct pd *pd = calloc(1, sizeof(*pd));

    if (!pd)
        return NULL;
    lock();
    int slot = claim_pd(context_of(ibv)->owner);
    unlock();
    if (slot < 0) {
        free(pd);
        return refuse(ENOMEM);
    }
    pd->ibv = (struct ibv_pd){.context = ibv, .handle = slot};
    return &pd->ibv;
}

EXPORT int ibv_dealloc_pd(struct ibv_pd *ibv)
{
    struct pd *pd = container_of(ibv, struct pd, ibv);

    if (pd->users)
        return EBUSY;
    lock();
    if (is_ours(ibv->context))
        self.fabric->pds[ibv->handle].owner = 0;
    unlock();
    free(pd);
    return 0;
}

/* Each domain numbers its peers differently, so a program cannot get by on another's numbers. */
uint16_t ah_number(uint16_t pd, uint16_t device)
{
    return (device + 7 * pd) % FABRIC_DEVICES;
}

static bool has_room_for_peer(int device)
{
    const struct fabric *fabric = self.fabric;
    uint32_t peers = 0;

    owners_reap();
    for (const struct fabric_pd *pd = fabric->pds; pd < fabric->pds + FABRIC_PDS; pd++)
        if (pd->owner && fabric->contexts[pd->owner].device == device)
            peers += pd->peers;
    return peers < device_settings(device)->max_ah;
}

/* A domain's handles for one GID share one of the device's. Returns the peer or a negated errno. */
static int hold_peer(struct ibv_pd *ibv, const union ibv_gid *gid)
{
    struct fabric_pd *pd = &self.fabric->pds[ibv->handle];
    int peer = fabric_device_at(self.fabric, gid->raw);

    if (peer < 0)
        return -EINVAL;
    if (!pd->handles[peer] && !has_room_for_peer(context_of(ibv->context)->device))
        return -ENOMEM;
    if (pd->handles[peer]++ == 0)
        pd->peers++;
    return peer;
}

EXPORT struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
    if (!attr->is_global || attr->port_num != 1)
        return refuse(EINVAL);

    struct ibv_ah *ah = malloc(sizeof(*ah));
    if (!ah)
        return NULL;
    lock();
    int peer = hold_peer(pd, &attr->grh.dgid);
    unlock();
    if (peer < 0) {
        free(ah);
        return refuse(-peer);
    }
    *ah = (struct ibv_ah){.context = pd->context, .pd = pd, .handle = peer};
    container_of(pd, struct pd, ibv)->users++;
    return ah;
}

EXPORT int ibv_destroy_ah(struct ibv_ah *ah)
{
    struct fabric_pd *pd = &self.fabric->pds[ah->pd->handle];

    lock();
    if (is_ours(ah->context) && --pd->handles[ah->handle] == 0)
        pd->peers--;
    unlock();
    container_of(ah->pd, struct pd, ibv)->users--;
    free(ah);
    return 0;
}

EXPORT int efadv_query_ah(struct ibv_ah *ah, struct efadv_ah_attr *attr, uint32_t size)
{
    if (size < offsetof(struct efadv_ah_attr, reserved))
        return EINVAL;
    memset(attr, 0, size);
    attr->ahn = ah_number(ah->pd->handle, ah->handle);
    return 0;
}
