/* Address handles. The device has few, so there is one for each GID however many peers use it. */
#include <arpa/inet.h>
#include <errno.h>
#include <stdlib.h>

#include "efa.h"

static int explain(const struct device *device, const uint8_t gid[16], int error)
{
    char text[INET6_ADDRSTRLEN];

    inet_ntop(AF_INET6, gid, text, sizeof(text));
    if (error == EINVAL)
        return weft_fail(WEFT_ERR_UNREACHABLE,
                         "the EFA device has no path to %s: the address is wrong, or that host is "
                         "in another availability zone",
                         text);
    if (error == ENOMEM)
        return weft_fail(WEFT_ERR_LIMIT,
                         "the EFA device has no address handle left for %s: it reaches at most %d "
                         "hosts at once. Remove peers that are no longer needed",
                         text, device->limits.max_ah);
    return weft_fail(WEFT_ERR_HARDWARE,
                     "the EFA device made no address handle for %s: %s. See the kernel's log", text,
                     strerror(error));
}

static struct key key_of(const uint8_t gid[16])
{
    struct key key;

    memcpy(&key, gid, sizeof(key));
    return key;
}

/* Returns 0 or an errno. */
static int create(struct device *device, const uint8_t gid[16], struct host **created)
{
    struct ibv_ah_attr attr = {.is_global = 1, .port_num = DEVICE_PORT};
    struct efadv_ah_attr numbered;
    struct host *host = malloc(sizeof(*host));

    if (!host)
        return ENOMEM;
    memcpy(attr.grh.dgid.raw, gid, sizeof(attr.grh.dgid.raw));

    struct ibv_ah *ah = ibv_create_ah(device->pd, &attr);
    int error = ah ? efadv_query_ah(ah, &numbered, sizeof(numbered)) : errno;
    if (!ah || error) {
        if (ah)
            ibv_destroy_ah(ah);
        free(host);
        return error;
    }
    *host = (struct host){.ah = ah, attr.grh.dgid, numbered.ahn};
    keyed_append(&device->hosts_by_gid, &host->by_gid, key_of(gid));
    keyed_append(&device->hosts_by_ahn, &host->by_ahn, (struct key){host->ahn});
    *created = host;
    return 0;
}

int host_acquire(struct device *device, const uint8_t gid[16], struct host **acquired)
{
    pthread_mutex_lock(&device->hosts_lock);
    struct keyed_node *known = keyed_first(&device->hosts_by_gid, key_of(gid));
    struct host *host = known ? container_of(known, struct host, by_gid) : NULL;
    int error = host ? 0 : create(device, gid, &host);
    if (host)
        host->users++;
    pthread_mutex_unlock(&device->hosts_lock);
    *acquired = host;
    return host ? WEFT_OK : explain(device, gid, error);
}

void host_release(struct device *device, struct host *host)
{
    pthread_mutex_lock(&device->hosts_lock);
    if (--host->users == 0) {
        keyed_remove(&device->hosts_by_gid, &host->by_gid);
        keyed_remove(&device->hosts_by_ahn, &host->by_ahn);
        ibv_destroy_ah(host->ah);
        free(host);
    }
    pthread_mutex_unlock(&device->hosts_lock);
}

bool host_gid(struct device *device, uint16_t ahn, union ibv_gid *gid)
{
    pthread_mutex_lock(&device->hosts_lock);
    struct keyed_node *known = keyed_first(&device->hosts_by_ahn, (struct key){ahn});
    if (known)
        *gid = container_of(known, struct host, by_ahn)->gid;
    pthread_mutex_unlock(&device->hosts_lock);
    return known != NULL;
}
