/* The mock's connection manager. Each step succeeds at once, and queues its event. */
#include "mock_verbs.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define REJECTED_NO_LISTENER 8
#define REJECTED_BY_CONSUMER 28

struct call {
    struct rdma_cm_id id;
    struct list node;
    struct call *far;
    uint32_t far_qp_number;
    bool listens, unheard, established, heard_forgery;
};

struct event {
    struct rdma_cm_event event;
    struct list node;
    uint8_t data[]; /* with no room to spare, so that a sanitizer sees a read past it */
};

static struct list calls = {&calls, &calls}, events = {&events, &events};

/* Both families have their port in this place. */
static in_port_t *port_of(struct sockaddr *address)
{
    return &((struct sockaddr_in *)address)->sin_port;
}

static void copy_address(struct sockaddr *to, const struct sockaddr *from)
{
    memcpy(to, from,
           from->sa_family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6));
}

/* ---- Events ---- */

static void tell(struct call *call, enum rdma_cm_event_type type, int status,
                 const struct message *message)
{
    uint8_t length = message ? (uint8_t)message->length : 0;
    struct event *new = malloc(sizeof(*new) + length);

    new->event = (struct rdma_cm_event){&call->id, NULL, type, status};
    if (length) {
        new->event.param.conn.private_data = memcpy(new->data, message->bytes, length);
        new->event.param.conn.private_data_len = length;
    }
    list_append(&events, &new->node);
    eventfd_write(call->id.channel->fd, 1);
}

static void pass_on(struct call *to, enum message_kind kind, const void *bytes, size_t length)
{
    static const enum rdma_cm_event_type types[] = {[KNOCK] = RDMA_CM_EVENT_CONNECT_REQUEST,
                                                    [ANSWER] = RDMA_CM_EVENT_CONNECT_RESPONSE,
                                                    [REFUSAL] = RDMA_CM_EVENT_REJECTED};
    struct message message = {kind, length};

    memcpy(message.bytes, bytes, length);
    mock.tamper(&message);
    to->heard_forgery = message.is_forged;
    tell(to, types[kind], kind == REFUSAL ? REJECTED_BY_CONSUMER : 0, &message);
}

int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
    weft_list_each (node, &events) {
        *event = &container_of(node, struct event, node)->event;
        if ((*event)->id->channel == channel) {
            ((struct call *)(*event)->id)->unheard = false;
            list_remove(node);
            return 0;
        }
    }
    eventfd_read(channel->fd, &(eventfd_t){0});
    errno = EAGAIN;
    return -1;
}

int rdma_ack_cm_event(struct rdma_cm_event *event)
{
    free(event);
    return 0;
}

/* ---- Ending ---- */

static void hang_up(struct call *call)
{
    struct call *far = call->far;

    if (!far)
        return;
    if (far->established)
        tell(far, RDMA_CM_EVENT_DISCONNECTED, 0, NULL);
    else
        tell(far, RDMA_CM_EVENT_REJECTED, REJECTED_BY_CONSUMER, NULL);
    far->far = call->far = NULL;
}

void mock_end_call(unsigned which, enum rdma_cm_event_type type, int status)
{
    weft_list_each (node, &calls) {
        struct call *call = container_of(node, struct call, node);

        if (!call->listens && which-- == 0) {
            tell(call, type, status, NULL);
            hang_up(call);
            return;
        }
    }
}

int rdma_reject(struct rdma_cm_id *id, const void *bytes, uint8_t length)
{
    struct call *call = (struct call *)id, *far = call->far;

    if (far) {
        pass_on(far, REFUSAL, bytes, length);
        far->far = call->far = NULL;
    }
    return 0;
}

int rdma_destroy_id(struct rdma_cm_id *id)
{
    struct call *call = (struct call *)id;
    struct list queued;

    hang_up(call);
    list_init(&queued);
    list_splice(&queued, &events);
    for (struct list *node; (node = list_pop(&queued));) {
        struct event *event = container_of(node, struct event, node);

        if (event->event.id == id)
            free(event);
        else
            list_append(&events, node);
    }
    list_remove(&call->node);
    free(call);
    mock.open_objects--;
    return 0;
}

/* Calls that the listener has not yet heard of go with its channel. */
void rdma_destroy_event_channel(struct rdma_event_channel *channel)
{
    weft_list_each_safe (node, &calls) {
        struct call *call = container_of(node, struct call, node);

        if (call->id.channel == channel) {
            insist(call->unheard);
            rdma_destroy_id(&call->id);
        }
    }
    close(channel->fd);
    free(channel);
}

/* ---- Listening ---- */

struct rdma_event_channel *rdma_create_event_channel(void)
{
    struct rdma_event_channel *channel = malloc(sizeof(*channel));

    channel->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return channel;
}

static struct call *call_open(struct rdma_event_channel *channel, void *context)
{
    struct call *call = calloc(1, sizeof(*call));

    call->id.channel = channel;
    call->id.context = context;
    list_append(&calls, &call->node);
    mock.open_objects++;
    return call;
}

int rdma_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **id, void *context,
                   enum rdma_port_space space)
{
    if (mock_fails())
        return -1;
    *id = &call_open(channel, context)->id;
    return 0;
}

int rdma_bind_addr(struct rdma_cm_id *id, struct sockaddr *address)
{
    copy_address(rdma_get_local_addr(id), address);
    id->verbs = mock_device_at(address);
    id->port_num = 1;
    return 0;
}

static struct call *listener_at(struct sockaddr *address)
{
    weft_list_each (node, &calls) {
        struct call *call = container_of(node, struct call, node);

        if (call->listens && call->id.verbs == mock_device_at(address) &&
            *port_of(rdma_get_local_addr(&call->id)) == *port_of(address))
            return call;
    }
    return NULL;
}

int rdma_listen(struct rdma_cm_id *id, int backlog)
{
    struct sockaddr *address = rdma_get_local_addr(id);

    do
        ++*port_of(address);
    while (listener_at(address));
    ((struct call *)id)->listens = true;
    return 0;
}

/* ---- Calling ---- */

int rdma_resolve_addr(struct rdma_cm_id *id, struct sockaddr *here, struct sockaddr *there, int ms)
{
    insist(here->sa_family == there->sa_family);
    if (mock_fails())
        return -1;
    copy_address(rdma_get_peer_addr(id), there);
    tell((struct call *)id,
         mock_device_at(there) ? RDMA_CM_EVENT_ADDR_RESOLVED : RDMA_CM_EVENT_ADDR_ERROR, 0, NULL);
    return 0;
}

int rdma_resolve_route(struct rdma_cm_id *id, int ms)
{
    if (mock_fails())
        return -1;
    tell((struct call *)id, RDMA_CM_EVENT_ROUTE_RESOLVED, 0, NULL);
    return 0;
}

int rdma_init_qp_attr(struct rdma_cm_id *id, struct ibv_qp_attr *attr, int *mask)
{
    attr->dest_qp_num = ((struct call *)id)->far_qp_number;
    *mask = IBV_QP_STATE | (attr->qp_state == IBV_QPS_RTR ? IBV_QP_DEST_QPN : 0);
    return mock_fails() ? -1 : 0;
}

int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *with)
{
    struct call *call = (struct call *)id, *listener = listener_at(rdma_get_peer_addr(id));

    if (mock_fails())
        return -1;
    if (!listener) {
        tell(call, RDMA_CM_EVENT_REJECTED, REJECTED_NO_LISTENER, NULL);
        return 0;
    }
    mock_mark_caller(with->qp_num);
    call->far = call_open(listener->id.channel, listener->id.context);
    call->far->far = call;
    call->far->unheard = true;
    call->far->far_qp_number = with->qp_num;
    pass_on(call->far, KNOCK, with->private_data, with->private_data_len);
    return 0;
}

static bool may_go_on(const struct call *call)
{
    insist(!call->heard_forgery);
    errno = EINVAL;
    return call->far && !mock_fails();
}

int rdma_accept(struct rdma_cm_id *id, struct rdma_conn_param *with)
{
    struct call *call = (struct call *)id;

    if (!may_go_on(call))
        return -1;
    call->far->far_qp_number = with->qp_num;
    pass_on(call->far, ANSWER, with->private_data, with->private_data_len);
    return 0;
}

int rdma_establish(struct rdma_cm_id *id)
{
    struct call *call = (struct call *)id;

    if (!may_go_on(call))
        return -1;
    call->established = call->far->established = true;
    tell(call->far, RDMA_CM_EVENT_ESTABLISHED, 0, NULL);
    return 0;
}
