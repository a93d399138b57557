/* Finding the host's EFA devices, and opening the best one for this process. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <weft/kit/descriptor.h>
#include <weft/kit/nearby.h>

#include "efa.h"

/* Why each device was passed over. */
struct refusals {
    char text[400];
    bool of_efa; /* one of them is an EFA device, so the user should hear of it */
};

static void note_refusal(struct refusals *refusals, const char *name, const char *why, int error)
{
    size_t used = strlen(refusals->text);

    snprintf(refusals->text + used, sizeof(refusals->text) - used, "%s%s %s%s%s", used ? "; " : "",
             name, why, error ? ": " : "", error ? strerror(error) : "");
}

static bool has_efa_driver(const struct ibv_device *candidate)
{
    char link[IBV_SYSFS_PATH_MAX + 16], driver[PATH_MAX];

    snprintf(link, sizeof(link), "%s/device/driver", candidate->ibdev_path);
    return realpath(link, driver) && strcmp(strrchr(driver, '/'), "/efa") == 0;
}

/* Returns why the device will not do, with any errno in *error, or NULL. */
static const char *query(struct device *device, int *error)
{
    struct ibv_port_attr port;

    *error = efadv_query_device(device->verbs, &device->efa, sizeof(device->efa));
    if (*error == EOPNOTSUPP) {
        *error = 0;
        return "is not an EFA device";
    }
    if (!*error)
        *error = ibv_query_device(device->verbs, &device->limits);
    if (!*error)
        *error = ibv_query_port(device->verbs, DEVICE_PORT, &port);
    if (!*error && ibv_query_gid(device->verbs, DEVICE_PORT, 0, &device->gid) != 0)
        *error = errno;
    if (*error)
        return "cannot be queried";
    if (port.state != IBV_PORT_ACTIVE)
        return "is not active";
    device->mtu = port.max_msg_sz;
    return device->mtu < WEFT_MIN_MTU ? "has too small a packet size" : NULL;
}

static bool try_device(struct device *device, struct ibv_device *candidate,
                       struct refusals *refusals)
{
    struct ibv_context *verbs = device->verbs = ibv_open_device(candidate);
    int error = errno;

    if (verbs) {
        verbs->cmd_fd = descriptor_lift(verbs->cmd_fd);
        verbs->async_fd = descriptor_lift(verbs->async_fd);
    }
    const char *why = verbs ? query(device, &error) : "cannot be opened";
    if (!why)
        return true;
    note_refusal(refusals, ibv_get_device_name(candidate), why, error);
    refusals->of_efa |= has_efa_driver(candidate);
    if (verbs)
        ibv_close_device(verbs);
    return false;
}

static bool is_wanted(const char *wanted, const char *name)
{
    static const char separators[] = ", \t";

    if (strcasecmp(wanted, "auto") == 0)
        return true;
    while (*(wanted += strspn(wanted, separators))) {
        size_t length = strcspn(wanted, separators);

        if (length == strlen(name) && strncmp(wanted, name, length) == 0)
            return true;
        wanted += length;
    }
    return false;
}

/* Returns how many of the list will do. */
static size_t survey(struct ibv_device **list, const char *wanted, struct nearby *usable,
                     struct refusals *refusals)
{
    size_t count = 0;

    for (struct device trial; *list; list++) {
        if (!is_wanted(wanted, ibv_get_device_name(*list))) {
            note_refusal(refusals, ibv_get_device_name(*list), "has another name", 0);
        } else if (try_device(&trial, *list, refusals)) {
            usable[count++] = (struct nearby){(*list)->ibdev_path, trial.limits.max_qp, *list};
            ibv_close_device(trial.verbs);
        }
    }
    return count;
}

/* The one that it opens becomes the first of `usable`. */
static bool open_best(struct device *device, struct nearby *usable, size_t count,
                      struct refusals *refusals)
{
    device->seat = nearby_choose(usable, count);
    for (size_t i = 0; i < count; i++) {
        if (!try_device(device, usable[i].item, refusals))
            continue;
        if ((device->pd = ibv_alloc_pd(device->verbs))) {
            struct nearby opened = usable[i];

            usable[i] = usable[0];
            usable[0] = opened;
            return true;
        }
        note_refusal(refusals, ibv_get_device_name(usable[i].item),
                     "has no protection domain to spare", errno);
        refusals->of_efa = true;
        ibv_close_device(device->verbs);
    }
    if (device->seat >= 0)
        close(device->seat);
    return false;
}

void device_forget_others(struct device *device)
{
    free(device->usable);
    if (device->list)
        ibv_free_device_list(device->list);
}

/* Rail 0 is the first device again. Each further one takes the best that is left. */
int device_choose_rail(struct device *device, struct device *first, uint32_t rail)
{
    struct refusals refusals = {""};

    if (open_best(device, first->usable + rail, rail ? first->usable_count - rail : 1, &refusals))
        return WEFT_OK;
    return weft_fail(WEFT_ERR_HARDWARE, "%s", refusals.text);
}

int device_choose(struct device *device, const char *wanted)
{
    int listed = 0;
    struct refusals refusals = {""};

    device->list = ibv_get_device_list(&listed);
    device->usable = calloc(listed + 1, sizeof(*device->usable));
    if (device->list && device->usable)
        device->usable_count = survey(device->list, wanted, device->usable, &refusals);
    if (device->usable && open_best(device, device->usable, device->usable_count, &refusals))
        return WEFT_OK;

    bool lacks_memory = !device->usable;

    device_forget_others(device);
    if (lacks_memory)
        return weft_fail(WEFT_ERR_NO_MEMORY, "no memory to choose an EFA device");
    if (!refusals.text[0])
        return weft_fail(WEFT_ERR_NO_DEVICE,
                         "no EFA device: libibverbs finds no RDMA device on this host. On EC2, "
                         "attach an EFA interface and load the efa driver; anywhere else, "
                         "`weft efasim -- COMMAND` gives a software one");
    return weft_fail(refusals.of_efa ? WEFT_ERR_HARDWARE : WEFT_ERR_NO_DEVICE,
                     "no EFA device for hw_efa.device = %s: %s. Check that setting, and the access "
                     "rights of /dev/infiniband",
                     wanted, refusals.text);
}
