/* Keeping packets that have arrived, and transfers that have yet to start, until they are due. */
#include "base/bytes.h"
#include "filter.h"
#include <stdlib.h>

/* For each link. Past it, packets stay with the hardware, which slows their sender. */
#define MAX_HELD_BYTES (8U << 20)
/* Of one link in one poll, lest messages outrun their receives. */
#define BATCH 16

struct held {
    struct list node;
    uint64_t due_ns;
    bool offered; /* it was due, and found no room */
    struct weft_op *ticket;
    struct weft_transfer transfer;
    struct weft_registration staged; /* one with no state lasts only for the call */
    size_t length;
    uint8_t bytes[];
};

static struct pool *pool_of(const struct filtered_link *filtered)
{
    return &filtered->link->peer->station->pool;
}

static bool may_go_on(const struct filtered_link *filtered, const struct list *ahead,
                      uint64_t due_ns)
{
    return list_empty(ahead) && due_ns <= peer_now_ns(filtered->link->peer);
}

static void wake_by(struct port *port, uint64_t due_ns)
{
    port->public.service_at_ns = min_u64(port->public.service_at_ns, due_ns);
}

static struct held *hold(struct filtered_link *filtered, struct list *list, size_t length,
                         uint64_t due_ns)
{
    struct port *port = link_port(filtered->link);
    struct held *held = pool_get(pool_of(filtered), sizeof(*held) + length);

    if (!held)
        return NULL;
    *held = (struct held){.due_ns = due_ns, .length = length};
    list_append(list, &held->node);
    filtered->held_bytes += sizeof(*held) + length;
    if (list_empty(&filtered->node))
        list_append(&port->filtering->holding, &filtered->node);
    wake_by(port, due_ns);
    return held;
}

/* Returns its ticket, if it has one. */
static struct weft_op *let_go(struct filtered_link *filtered, struct held *held)
{
    struct weft_op *ticket = held->ticket;

    filtered->held_bytes -= sizeof(*held) + held->length;
    list_remove(&held->node);
    pool_put(pool_of(filtered), held);
    return ticket;
}

bool hold_is_full(const struct filtered_link *filtered)
{
    return filtered->held_bytes >= MAX_HELD_BYTES && !filtered->stalled &&
           !list_empty(&filtered->packets);
}

int hold_packet(struct filtered_link *filtered, const struct weft_passage *packet)
{
    struct link *link = filtered->link;

    /* This may be the very packet that the core needs before it takes those that are held. */
    if ((filtered->stalled && filtered->held_bytes >= MAX_HELD_BYTES) ||
        may_go_on(filtered, &filtered->packets, packet->due_ns))
        return link_port(link)->filtering->deliver(link, packet->bytes, packet->length);

    struct held *held = hold(filtered, &filtered->packets, packet->length, packet->due_ns);

    if (!held)
        return WEFT_ERR_AGAIN;
    copy_bytes(held->bytes, packet->bytes, packet->length);
    return WEFT_OK;
}

int hold_transfer(struct filtered_link *filtered, const struct weft_transfer *transfer,
                  struct weft_op *ticket, uint64_t due_ns)
{
    struct link *link = filtered->link;

    if (may_go_on(filtered, &filtered->transfers, due_ns))
        return bare_hardware(link)->transfer(&link->public, transfer, ticket);

    struct held *held = hold(filtered, &filtered->transfers, 0, due_ns);

    if (!held)
        return WEFT_ERR_AGAIN;
    held->ticket = ticket;
    held->transfer = *transfer;
    if (transfer->registration && !transfer->registration->state) {
        held->staged = *transfer->registration;
        held->transfer.registration = &held->staged;
    }
    return WEFT_POSTED;
}

bool hold_failure(struct filtered_link *filtered, int status, int vendor_code)
{
    if (filtered->failed)
        return filtered->failure;
    if (list_empty(&filtered->packets) || !(filtered->failure = strdup(weft_last_error())))
        return false;
    filtered->failed = true;
    filtered->status = status;
    filtered->vendor_code = vendor_code;
    wake_by(link_port(filtered->link), 0);
    return true;
}

void hold_clear(struct filtered_link *filtered)
{
    const struct above *above = filtered->link->peer->station->above;
    struct held *held;

    filtered->failed = true; /* what the tickets set off must not be added */
    while ((held = list_first(&filtered->packets, struct held, node)))
        let_go(filtered, held);
    while ((held = list_first(&filtered->transfers, struct held, node)))
        above->transmitted(let_go(filtered, held),
                           weft_fail(WEFT_ERR_PEER_LOST, "the link was closed"), 0);
    list_remove(&filtered->node);
    free(filtered->failure);
    filtered->failure = NULL;
}

/* ---- Letting go ---- */

static int release_packets(struct filtered_link *filtered, uint64_t now_ns)
{
    struct link *link = filtered->link;
    /* A link that is about to close has no time left to wait. */
    bool ending = filtered->failed || link->broken || peer_is_lost(link->peer);
    int count = 0;

    filtered->stalled = false;
    weft_list_each_safe (node, &filtered->packets) {
        struct held *held = container_of(node, struct held, node);

        if (!ending && (held->due_ns > now_ns || count == BATCH))
            break;
        held->offered =
            link_port(link)->filtering->deliver(link, held->bytes, held->length) == WEFT_ERR_AGAIN;
        filtered->stalled |= held->offered;
        if (!held->offered) {
            let_go(filtered, held);
            count++;
        }
    }
    return count;
}

static bool carries_transfers(const struct filtered_link *filtered)
{
    return !filtered->failed && !filtered->link->broken && !peer_is_lost(filtered->link->peer);
}

static int release_transfers(struct filtered_link *filtered, uint64_t now_ns)
{
    struct link *link = filtered->link;
    struct held *held;
    int count = 0;

    for (; count < BATCH && carries_transfers(filtered) &&
           (held = list_first(&filtered->transfers, struct held, node)) && held->due_ns <= now_ns;
         count++) {
        link->public.hints = 0;

        int result = bare_hardware(link)->transfer(&link->public, &held->transfer, held->ticket);

        held->offered = result == WEFT_ERR_AGAIN;
        if (held->offered)
            break;

        struct weft_op *ticket = let_go(filtered, held);

        if (result != WEFT_POSTED)
            link->peer->station->above->transmitted(ticket, result, 0);
    }
    return count;
}

static void release_failure(struct filtered_link *filtered)
{
    char *failure = filtered->failure;

    filtered->failure = NULL;
    weft_link_fail(&filtered->link->public, filtered->status, filtered->vendor_code, "%s", failure);
    free(failure);
}

/* Room for what has been offered comes with a call or an event, and needs no timer. */
static uint64_t next_due_ns(const struct filtered_link *filtered)
{
    const struct held *transfer = list_first(&filtered->transfers, struct held, node);
    uint64_t due_ns = transfer && !transfer->offered && carries_transfers(filtered)
                          ? transfer->due_ns
                          : WEFT_UNLIMITED;

    if (filtered->failure)
        return 0;
    weft_list_each (node, &filtered->packets) {
        const struct held *packet = container_of(node, struct held, node);

        if (!packet->offered)
            return min_u64(due_ns, packet->due_ns);
    }
    return due_ns;
}

static int release(struct port *port)
{
    struct list *holding = &port->filtering->holding;
    uint64_t now_ns = list_empty(holding) ? 0 : context_now_ns(port->station->context);
    int count = 0;

    weft_list_each_safe (node, holding) {
        struct filtered_link *filtered = container_of(node, struct filtered_link, node);
        bool had_failed = filtered->failure;

        count += release_packets(filtered, now_ns) + release_transfers(filtered, now_ns);
        if (had_failed)
            release_failure(filtered);
        if (!filtered->held_bytes && !filtered->failure)
            list_remove(node);
        wake_by(port, next_due_ns(filtered));
    }
    return count;
}

int hold_poll(struct weft_port *public)
{
    struct port *port = (struct port *)public;
    int count = port->device->hardware->poll(public);

    return count + release(port);
}

void hold_service(struct weft_port *public)
{
    struct port *port = (struct port *)public;

    if (port->device->hardware->service)
        port->device->hardware->service(public);
    release(port);
}

int hold_arm(struct weft_port *public)
{
    struct port *port = (struct port *)public;
    int status = port->device->hardware->arm ? port->device->hardware->arm(public) : WEFT_OK;

    weft_list_each (node, &port->filtering->holding)
        wake_by(port, next_due_ns(container_of(node, struct filtered_link, node)));
    return status;
}
