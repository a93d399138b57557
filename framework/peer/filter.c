/* The way of packets and transfers through the filters, below a session's frames. */
#include "filter.h"
#include "base/bytes.h"
#include <stdlib.h>

/* With nothing getting through in between. Past it, sending again is taken to be of no use. */
#define MAX_REFUSALS 4096

static struct weft_context *context_of(const struct link *link)
{
    return link->peer->station->context;
}

/* NULL if memory ran out. */
static struct filtered_link *filtered_of(struct link *link)
{
    if (link->filtered)
        return link->filtered;

    size_t states = link_port(link)->filtering->state_offsets[context_of(link)->filter_count];
    struct filtered_link *filtered = calloc(1, sizeof(*filtered) + states);

    if (filtered) {
        filtered->link = link;
        list_init(&filtered->node);
        list_init(&filtered->packets);
        list_init(&filtered->transfers);
    }
    return link->filtered = filtered;
}

/* Readies the passage for this filter. */
static struct module *enter_filter(struct link *link, unsigned index, struct weft_passage *passage)
{
    passage->link_state =
        (char *)link->filtered->states + link_port(link)->filtering->state_offsets[index];
    passage->peer_name = link->peer->who.name;
    return &context_of(link)->filters[index];
}

static int name_refusal(const struct module *module)
{
    return weft_fail(WEFT_ERR_PROTOCOL, "%s refused a packet: %s", module->public.name,
                     weft_last_error());
}

static int name_overrun(const struct module *module)
{
    return weft_fail(WEFT_ERR_PROTOCOL, "%s made a packet longer than its overhead allows",
                     module->public.name);
}

/* ---- Out ---- */

static int pass_out(struct link *link, struct weft_passage *packet)
{
    for (unsigned i = 0; i < context_of(link)->filter_count; i++) {
        struct module *module = enter_filter(link, i, packet);
        const struct weft_filter *filter = &module->loaded->filter;
        size_t longest = packet->length + filter->overhead;

        if (filter->send && filter->send(&module->public, packet) != WEFT_OK)
            return name_refusal(module);
        if (packet->length > longest)
            return name_overrun(module);
    }
    return WEFT_OK;
}

static void *filtered_reserve(struct weft_link *public, size_t length)
{
    struct link *link = (struct link *)public;
    const struct port *port = link_port(link);
    struct filtered_link *filtered = filtered_of(link);

    if (!filtered || filtered->failed)
        return NULL;
    filtered->room = bare_hardware(link)->reserve(public, length + port->filter_overhead);
    return filtered->room ? filtered->room + port->filtering->envelope_size : NULL;
}

static int filtered_commit(struct weft_link *public, size_t length, struct weft_op *ticket)
{
    struct link *link = (struct link *)public;
    size_t envelope_size = link_port(link)->filtering->envelope_size;
    uint8_t *room = link->filtered->room;
    struct weft_passage packet = {.bytes = room + envelope_size, .length = length};

    if (envelope_size && !filters_are_agreed(link->peer) &&
        is_bare_probe(link, packet.bytes, length)) {
        memmove(room, packet.bytes, length);
        return bare_hardware(link)->commit(public, length, ticket);
    }
    if (pass_out(link, &packet))
        return envelope_refuse(link);
    if (envelope_size)
        envelope_write(link, room);
    return bare_hardware(link)->commit(public, envelope_size + packet.length, ticket);
}

/* Only while no filter looks at outgoing packets. */
static int filtered_gather(struct weft_link *public, const void *header, size_t header_length,
                           const void *payload, size_t payload_length, struct weft_op *ticket)
{
    struct link *link = (struct link *)public;

    if (link->filtered && link->filtered->failed)
        return WEFT_ERR_AGAIN;
    return bare_hardware(link)->send_gather(public, header, header_length, payload, payload_length,
                                            ticket);
}

static int filtered_transfer(struct weft_link *public, const struct weft_transfer *transfer,
                             struct weft_op *ticket)
{
    struct link *link = (struct link *)public;
    struct filtered_link *filtered = filtered_of(link);

    if (!filtered || filtered->failed)
        return WEFT_ERR_AGAIN;
    if (public->hints & WEFT_HINT_NOW)
        return bare_hardware(link)->transfer(public, transfer, ticket);

    struct weft_passage passage = {.length = transfer->remote.length,
                                   .due_ns = peer_now_ns(link->peer)};

    for (unsigned i = 0; i < context_of(link)->filter_count; i++) {
        struct module *module = enter_filter(link, i, &passage);

        if (module->loaded->filter.transfer)
            module->loaded->filter.transfer(&module->public, &passage, transfer->write);
    }
    return hold_transfer(filtered, transfer, ticket, passage.due_ns);
}

/* ---- In ---- */

static int pass_in(struct link *link, struct weft_passage *packet, size_t room)
{
    for (unsigned i = context_of(link)->filter_count; i-- > 0;) {
        struct module *module = enter_filter(link, i, packet);
        const struct weft_filter *filter = &module->loaded->filter;

        if (filter->receive && filter->receive(&module->public, packet) != WEFT_OK)
            return name_refusal(module);
        if (packet->length > room)
            return name_overrun(module);
    }
    return WEFT_OK;
}

static bool is_worth_repeating(struct filtered_link *filtered)
{
    const struct numbering *numbering = filtered->link->peer->numbering;
    uint32_t position = numbering->received + numbering->next;

    if (position != filtered->refused_at)
        filtered->refusals = 0;
    filtered->refused_at = position;
    return numbering->on && ++filtered->refusals < MAX_REFUSALS;
}

/* The error text says what is wrong with the packet. */
static void note_damage(struct link *link)
{
    struct peer *peer = link->peer;

    peer->station->stats->damaged_packets++;
    if (is_worth_repeating(link->filtered)) {
        log_write(context_of(link)->log, WEFT_LOG_NOTICE,
                  "a damaged packet from %s on %s is sent again (%s): check the network",
                  peer->who.name, port_name(link_port(link)), weft_last_error());
        /* It may have been the peer's own request to send again. */
        kept_rewind(peer);
        epoch_sync(peer, SYNC_ASK);
        return;
    }
    weft_fail(WEFT_ERR_PROTOCOL, "a packet on %s was damaged, and %s: %s",
              port_name(link_port(link)),
              peer_is_numbered(peer) ? "sending it again does not help" : "cannot be sent again",
              weft_last_error());
    envelope_refuse(link);
}

static int receive_unsealed(struct link *link, const uint8_t *bytes, size_t size)
{
    if (is_bare_probe(link, bytes, size))
        return link_port(link)->filtering->deliver(link, bytes, size);
    if (filters_are_agreed(link->peer)) {
        weft_fail(WEFT_ERR_PROTOCOL, "its envelope is wrong");
        note_damage(link);
    } else {
        envelope_disagree(link, bytes, size);
    }
    return WEFT_OK;
}

int filter_receive(struct link *link, const uint8_t *bytes, size_t size)
{
    const struct filtering *filtering = link_port(link)->filtering;
    struct pool *pool = &link->peer->station->pool;

    if (link->ended || link->peer->state == PEER_FAILED)
        return WEFT_OK;
    if (is_notice(bytes, size)) {
        notice_receive(link, bytes, size);
        return WEFT_OK;
    }
    if (!filtered_of(link) || hold_is_full(link->filtered))
        return WEFT_ERR_AGAIN;
    if (filtering->envelope_size && !envelope_fits(link, bytes, size))
        return receive_unsealed(link, bytes, size);

    /* Filters work on a copy: the hardware may offer its own again, and a peer may share it. */
    size_t room = max_u64(size, link_port(link)->device->public.mtu);
    uint8_t *copy = pool_get(pool, room);
    struct weft_passage packet = {.bytes = copy,
                                  .length = size - filtering->envelope_size,
                                  .due_ns = filtering->holds ? peer_now_ns(link->peer) : 0};
    int status = WEFT_OK;

    if (!copy)
        return WEFT_ERR_AGAIN;
    copy_bytes(copy, bytes + filtering->envelope_size, packet.length);
    if (pass_in(link, &packet, room))
        note_damage(link);
    else if (filtering->holds)
        status = hold_packet(link->filtered, &packet);
    else
        status = filtering->deliver(link, copy, packet.length);
    pool_put(pool, copy);
    return status;
}

/* ---- Wrapping the hardware ---- */

static void filtered_close_link(struct weft_link *public)
{
    struct link *link = (struct link *)public;

    if (link->filtered)
        hold_clear(link->filtered);
    bare_hardware(link)->close_link(public);
    free(link->filtered);
}

static void wrap(struct filtering *filtering, const struct weft_config *config)
{
    struct weft_hardware *hardware = &filtering->hardware;
    bool sees_outgoing = filtering->envelope_size;

    for (unsigned i = 0; i < config->filter_count; i++)
        sees_outgoing |= config->filters[i]->filter.send != NULL;
    hardware->reserve = filtered_reserve;
    hardware->commit = filtered_commit;
    hardware->retain = NULL; /* filters change a packet in place */
    hardware->close_link = filtered_close_link;
    hardware->send_gather = hardware->send_gather && !sees_outgoing ? filtered_gather : NULL;
    if (filters_find(config, WEFT_FILTER_EVERY_BYTE | WEFT_FILTER_HOLDS))
        hardware->enter = NULL;
    if (filtering->holds) {
        hardware->transfer = hardware->transfer ? filtered_transfer : NULL;
        hardware->poll = hold_poll;
        hardware->service = hold_service;
        hardware->arm = hold_arm;
    }
}

int filtering_open(struct port *port, frame_deliver_fn *deliver)
{
    const struct weft_config *config = port->device->module.config;
    uint32_t capabilities = port->device->public.capabilities;

    if (!config->filter_count)
        return WEFT_OK;

    struct filtering *filtering = malloc(sizeof(*filtering));

    if (!filtering)
        return weft_fail(WEFT_ERR_NO_MEMORY, "no memory for its filters");
    *filtering = (struct filtering){
        .hardware = *port->hardware,
        .deliver = deliver,
        .envelope_size = filters_envelope_size(config, capabilities),
        .signature = envelope_signature(config),
        .holds = filters_find(config, WEFT_FILTER_HOLDS),
    };
    list_init(&filtering->holding);
    for (unsigned i = 0; i < config->filter_count; i++) {
        size_t unit = sizeof(max_align_t), size = config->filters[i]->filter.link_state_size;

        filtering->state_offsets[i + 1] =
            filtering->state_offsets[i] + (size + unit - 1) / unit * unit;
    }
    wrap(filtering, config);
    port->filtering = filtering;
    port->filter_overhead = filters_overhead(config, capabilities);
    port->hardware = &filtering->hardware;
    return WEFT_OK;
}

void filtering_close(struct port *port)
{
    free(port->filtering);
    port->filtering = NULL;
    port->hardware = port->device->hardware;
}
