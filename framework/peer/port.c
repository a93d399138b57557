/* Ports, and what hardware reports or asks about one. A device that fails takes its links down in
 * every endpoint. */
#include "base/bytes.h"
#include "filter.h"
#include <stdarg.h>

void port_init(struct port *port, struct station *station, struct device *device, unsigned index)
{
    *port = (struct port){
        .public = {.device = &device->public,
                   .identity = &station->who.identity,
                   .address = &station->address,
                   .fd = -1,
                   .polled = true,
                   .service_at_ns = WEFT_UNLIMITED,
                   .counters = station->stats->modules[index].values},
        .hardware = device->hardware,
        .device = device,
        .station = station,
        .outages_seen = device->outages,
        .index = index,
    };
}

void weft_device_fail(struct weft_device *public, const char *format, ...)
{
    struct device *device = (struct device *)public;
    pthread_mutex_t *lock = &public->module->context->lock;
    char cause[sizeof(device->outage)];
    va_list args;

    va_start(args, format);
    vsnprintf(cause, sizeof(cause), format, args);
    va_end(args);
    weft_log(public->module, WEFT_LOG_NOTICE, "%s", cause);
    pthread_mutex_lock(lock);
    memcpy(device->outage, cause, sizeof(cause));
    device->outages++;
    pthread_mutex_unlock(lock);
}

static void heed_outage(struct port *port)
{
    struct device *device = port->device;
    pthread_mutex_t *lock = &port->station->context->lock;
    char cause[sizeof(device->outage)];

    if (likely(atomic_load_explicit(&device->outages, memory_order_relaxed) == port->outages_seen))
        return;
    pthread_mutex_lock(lock);
    port->outages_seen = device->outages;
    memcpy(cause, device->outage, sizeof(cause));
    pthread_mutex_unlock(lock);
    weft_list_each_safe (node, &port->station->active)
        for (struct link *link = container_of(node, struct peer, active)->links; link;
             link = link->next)
            if (link_port(link) == port)
                weft_link_fail(&link->public, WEFT_ERR_LINK_DOWN, 0, "%s", cause);
}

void port_keep_time(struct port *port, uint64_t now_ns)
{
    heed_outage(port);
    if (port->public.service_at_ns > now_ns)
        return;
    port->public.service_at_ns = WEFT_UNLIMITED;
    if (port->hardware->service)
        port->hardware->service(&port->public);
}

void weft_port_drop(struct weft_port *port)
{
    ((struct port *)port)->station->stats->dropped_packets++;
}

bool weft_port_sender(struct weft_port *public, const void *packet, size_t length, uint32_t *connid,
                      const void **raw_address)
{
    struct decoded decoded;
    struct handshake handshake;

    if (is_envelope(packet, length))
        return envelope_sender(packet, length, connid, raw_address);
    if (wire_is_frame(packet, length) && !(load32(packet) >> 16 & FRAME_PIECE)) {
        packet = (const uint8_t *)packet + FRAME_SIZE;
        length -= FRAME_SIZE;
    }
    if (wire_decode(((struct port *)public)->station->plan->types, packet, length, length,
                    &decoded))
        return false;
    *raw_address = decoded.headers.raw_address;
    if (decoded.headers.packet.type == TYPE_SYNC &&
        decoded.headers.packet.payload_length == RAW_ADDRESS_SIZE)
        *raw_address = decoded.headers.packet.payload;
    *connid = (uint32_t)decoded.headers.field[WEFT_FIELD_CONNID];
    if (decoded.headers.packet.type != TYPE_HANDSHAKE)
        return *raw_address || (decoded.headers.packet.flags & WIRE_CONNID);
    if (!handshake_decode(packet, length, &handshake))
        return false;
    *connid = handshake.connid;
    return handshake.has_connid;
}
