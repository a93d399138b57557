/* A device that fails on one thread takes down its links in every endpoint. */
#include "env/context.h"
#include "peer.h"
#include <stdarg.h>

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

void port_heed_outage(struct port *port)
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
