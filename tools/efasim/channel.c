/* Completion channels. Each is a FIFO in the fabric's directory, which any sender can write to.
 * An event is the slot of the completion queue that raised it. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sim.h"

struct fifo_path {
    char text[IBV_SYSFS_PATH_MAX + 32];
};

static struct fifo_path fifo_path(uint64_t channel)
{
    struct fifo_path path;

    snprintf(path.text, sizeof(path.text), "%s/channel-%" PRIu64, self.directory, channel);
    return path;
}

EXPORT struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *ibv)
{
    struct channel *channel = calloc(1, sizeof(*channel));

    if (!channel)
        return NULL;
    channel->serial = ++self.fabric->last_serial;
    channel->ibv.context = ibv;

    struct fifo_path path = fifo_path(channel->serial);
    channel->ibv.fd =
        mkfifo(path.text, 0600) == 0 ? descriptor_lift(open(path.text, O_RDWR | O_CLOEXEC)) : -1;
    if (channel->ibv.fd < 0) {
        int error = errno;

        unlink(path.text);
        free(channel);
        return refuse(error);
    }
    return &channel->ibv;
}

EXPORT int ibv_destroy_comp_channel(struct ibv_comp_channel *ibv)
{
    struct channel *channel = container_of(ibv, struct channel, ibv);

    if (ibv->refcnt)
        return EBUSY;
    if (is_ours(ibv->context))
        unlink(fifo_path(channel->serial).text);
    close(ibv->fd);
    free(channel);
    return 0;
}

void channel_signal(uint64_t channel, uint16_t cq)
{
    /* Being a reader too rules out SIGPIPE, should the channel's owner die just now. */
    int fd = descriptor_lift(open(fifo_path(channel).text, O_RDWR | O_NONBLOCK | O_CLOEXEC));

    if (fd < 0 || (write(fd, &cq, sizeof(cq)) < 0 && errno != EAGAIN))
        complain("cannot raise a completion event: %s", strerror(errno));
    if (fd >= 0)
        close(fd);
}

/* NULL if the queue was destroyed with the event unread. */
static struct cq *take_event(struct ibv_comp_channel *channel, uint16_t slot)
{
    lock();
    struct cq *cq = slot < FABRIC_CQS ? self.cqs[slot] : NULL;
    if (cq && cq->ibv.channel == channel)
        cq->events++;
    else
        cq = NULL;
    unlock();
    return cq;
}

EXPORT int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **ibv,
                            void **cq_context)
{
    uint16_t slot;

    while (read(channel->fd, &slot, sizeof(slot)) == sizeof(slot)) {
        struct cq *cq = take_event(channel, slot);

        if (cq) {
            *ibv = ibv_cq_ex_to_cq(&cq->ibv);
            *cq_context = cq->ibv.cq_context;
            return 0;
        }
    }
    return -1;
}

EXPORT void ibv_ack_cq_events(struct ibv_cq *ibv, unsigned int count)
{
    ((struct cq *)ibv)->events -= count;
}
