/* Completion queues: creating them, and the device's side of the ring. */
#include <stdlib.h>

#include "sim.h"

static bool claim_cq(struct cq *cq, owner_t owner)
{
    struct ibv_comp_channel *channel = cq->ibv.channel;

    for (int slot = 0; slot < FABRIC_CQS; slot++) {
        struct fabric_cq *shared = &self.fabric->cqs[slot];

        if (shared->owner)
            continue;
        *shared = (struct fabric_cq){
            .depth = cq->ibv.cqe,
            .channel = channel ? container_of(channel, struct channel, ibv)->serial : 0,
        };
        shared->owner = owner;
        cq->ibv.handle = slot;
        self.cqs[slot] = cq;
        if (channel)
            channel->refcnt++;
        return true;
    }
    return false;
}

static struct ibv_cq_ex *create(struct ibv_context *ibv, const struct ibv_cq_init_attr_ex *attr,
                                uint64_t efa_fields)
{
    const struct settings *settings = settings_of(ibv);
    const bool unsolicited = takes_unsolicited_writes(settings);
    const uint64_t supported =
        (settings->sgid ? WC_WITH_SGID : 0) | (unsolicited ? WC_WITH_IS_UNSOLICITED : 0);

    if (attr->comp_mask || (attr->wc_flags & ~IBV_WC_STANDARD_FLAGS) || (efa_fields & ~supported) ||
        (attr->channel && !settings->cq_events))
        return refuse(EOPNOTSUPP);
    if (attr->cqe < 1 || attr->cqe > settings->max_cqe || attr->comp_vector != 0)
        return refuse(EINVAL);

    struct cq *cq = calloc(1, sizeof(*cq));
    if (!cq)
        return NULL;
    cq->ibv.context = ibv;
    cq->ibv.channel = attr->channel;
    cq->ibv.cq_context = attr->cq_context;
    cq->ibv.cqe = (int)round_up_to_power_of_two(attr->cqe);
    pthread_mutex_init(&cq->ibv.mutex, NULL);
    cq_init_polling(cq, attr->wc_flags, efa_fields);

    lock();
    bool claimed = claim_cq(cq, context_of(ibv)->owner);
    unlock();
    if (!claimed) {
        free(cq);
        return refuse(ENOMEM);
    }
    return &cq->ibv;
}

struct ibv_cq_ex *cq_create_ex(struct ibv_context *ibv, struct ibv_cq_init_attr_ex *attr)
{
    return create(ibv, attr, 0);
}

EXPORT struct ibv_cq_ex *efadv_create_cq(struct ibv_context *ibv, struct ibv_cq_init_attr_ex *attr,
                                         struct efadv_cq_init_attr *efa_attr, uint32_t size)
{
    if (size < sizeof(*efa_attr) || efa_attr->comp_mask ||
        !tail_is_zero(efa_attr, sizeof(*efa_attr), size))
        return refuse(EINVAL);
    return create(ibv, attr, efa_attr->wc_flags);
}

EXPORT struct ibv_cq *ibv_create_cq(struct ibv_context *ibv, int depth, void *cq_context,
                                    struct ibv_comp_channel *channel, int vector)
{
    const struct ibv_cq_init_attr_ex attr = {depth, cq_context, channel, vector};

    return (struct ibv_cq *)create(ibv, &attr, 0);
}

EXPORT struct efadv_cq *efadv_cq_from_ibv_cq_ex(struct ibv_cq_ex *ibv)
{
    return &container_of(ibv, struct cq, ibv)->efa;
}

EXPORT int ibv_destroy_cq(struct ibv_cq *ibv)
{
    struct cq *cq = (struct cq *)ibv;

    if (cq->users)
        return EBUSY;
    if (cq->events) {
        complain("ibv_destroy_cq would wait for ever: %u events lack their ibv_ack_cq_events",
                 cq->events);
        return EBUSY;
    }
    lock();
    if (is_ours(ibv->context)) {
        self.fabric->cqs[ibv->handle].owner = 0;
        self.cqs[ibv->handle] = NULL;
    }
    if (ibv->channel)
        ibv->channel->refcnt--;
    unlock();
    free(cq);
    return 0;
}

/* A full queue drops the entry, and tells nobody. */
void cq_push(uint16_t slot, const struct fabric_completion *completion)
{
    struct fabric_cq *cq = &self.fabric->cqs[slot];

    if (cq->tail - cq->head == cq->depth)
        return;
    self.fabric->completions[slot][cq->tail % cq->depth] = *completion;
    cq->tail++;
    if (cq->armed) {
        channel_signal(cq->channel, slot);
        cq->armed = false;
    }
}

/* One event, for the next completion. The ones already queued raise none. */
int cq_arm(struct ibv_cq *ibv, int solicited_only)
{
    if (solicited_only)
        return EOPNOTSUPP;
    lock();
    self.fabric->cqs[ibv->handle].armed = ibv->channel != NULL;
    engine_flush();
    unlock();
    return 0;
}
