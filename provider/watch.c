/* The endpoints that a queue or a counter drives.
 *
 * A watch polls only its endpoints that are awake. One that has long been idle among many, or whose
 * watch is about to sleep, is parked: armed in Weft, and heard from through the watch's epoll set.
 * Every call on a parked endpoint rouses it first, which also tells those who sleep. */
#include "endpoint.h"
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <weft/kit/descriptor.h>

#define FEW_ENDPOINTS 4 /* polling so many costs less than asking the kernel */
/* An endpoint is parked once its idle polls have cost about as much as parking and rousing do. A
 * poll counts for more in a larger crowd, where it misses the cache. */
#define IDLENESS_TO_PARK 2048
#define MAX_POLL_WEIGHT 128
#define EVENTS_PER_LOOK 64

struct binding {
    struct watch *watch;
    struct endpoint *ep;
    struct list of_endpoint;
    struct list awake; /* in the watch's list, or in none */
    unsigned uses;
};

static struct binding *first_awake(const struct watch *watch)
{
    return list_first(&watch->awake, struct binding, awake);
}

static void find_only(struct watch *watch)
{
    const struct binding *first = first_awake(watch);

    watch->only = watch->count == 1 && first && !first->ep->parked ? first->ep->weft : NULL;
}

/* A watch without an epoll set has to poll even a parked endpoint. */
static void place(struct binding *binding)
{
    struct watch *watch = binding->watch;
    bool polled = binding->uses && (!binding->ep->parked || watch->descriptor < 0);

    if (polled && list_empty(&binding->awake)) {
        list_append(&watch->awake, &binding->awake);
        watch->awake_count++;
    } else if (!polled && !list_empty(&binding->awake)) {
        list_remove(&binding->awake);
        watch->awake_count--;
    }
    find_only(watch);
    if (!binding->ep->parked)
        watch_wake(watch);
}

void endpoint_set_parked(struct endpoint *ep, bool parked)
{
    ep->parked = parked;
    ep->idleness = 0;
    endpoint_choose_way(ep);
    weft_list_each (node, &ep->bindings)
        place(container_of(node, struct binding, of_endpoint));
}

static int park(struct endpoint *ep)
{
    endpoint_rouse(ep);
    ep->idleness = 0;
    int result = call_result(weft_ep_arm(ep->weft));
    if (!result)
        endpoint_set_parked(ep, true);
    return result;
}

static void rouse_ready(struct watch *watch)
{
    struct epoll_event events[EVENTS_PER_LOOK];
    int count = epoll_wait(watch->descriptor, events, EVENTS_PER_LOOK, 0);

    for (int i = 0; i < count; i++)
        if (events[i].data.ptr)
            endpoint_rouse(events[i].data.ptr);
}

void watch_progress_many(struct watch *watch)
{
    if (watch->awake_count < watch->count)
        rouse_ready(watch);
    weft_list_each_safe (node, &watch->awake) {
        struct endpoint *ep = container_of(node, struct binding, awake)->ep;

        endpoint_rouse(ep);
        if (weft_ep_progress(ep->weft)) {
            ep->idleness = 0;
        } else if (watch->awake_count > FEW_ENDPOINTS) {
            ep->idleness += MIN(watch->awake_count, MAX_POLL_WEIGHT);
            if (ep->idleness >= IDLENESS_TO_PARK)
                park(ep);
        }
    }
}

void endpoint_park_if_crowded(struct endpoint *ep)
{
    weft_list_each (node, &ep->bindings)
        if (container_of(node, struct binding, of_endpoint)->watch->awake_count > FEW_ENDPOINTS &&
            !ep->parked)
            park(ep);
}

int watch_park_all(struct watch *watch)
{
    int result = 0;

    while (!result && !list_empty(&watch->awake))
        result = park(first_awake(watch)->ep);
    return result;
}

/* ---- The epoll set ---- */

static int include(int set, int descriptor, struct endpoint *ep)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = ep};

    return epoll_ctl(set, EPOLL_CTL_ADD, descriptor, &event) ? -errno : 0;
}

static int include_endpoint(int set, struct endpoint *ep)
{
    int descriptor = weft_ep_fd(ep->weft);

    return descriptor < 0 ? call_failed(descriptor) : include(set, descriptor, ep);
}

int watch_open_descriptor(struct watch *watch)
{
    if (watch->descriptor >= 0)
        return 0;
    int set = descriptor_lift(epoll_create1(EPOLL_CLOEXEC));
    if (set < 0)
        return -errno;
    int result = watch->bell < 0 ? 0 : include(set, watch->bell, NULL);
    weft_list_each (node, &watch->awake)
        if (!result)
            result = include_endpoint(set, container_of(node, struct binding, awake)->ep);
    if (result)
        close(set);
    else
        watch->descriptor = set;
    return result;
}

/* ---- Bindings ---- */

static struct binding *find_binding(const struct watch *watch, const struct endpoint *ep)
{
    weft_list_each (node, &ep->bindings)
        if (container_of(node, struct binding, of_endpoint)->watch == watch)
            return container_of(node, struct binding, of_endpoint);
    return NULL;
}

static int bind_anew(struct watch *watch, struct endpoint *ep)
{
    struct binding *binding = malloc(sizeof *binding);
    int result = binding ? 0 : -FI_ENOMEM;

    if (!result && watch->count >= FEW_ENDPOINTS)
        result = watch_open_descriptor(watch);
    if (!result && watch->descriptor >= 0)
        result = include_endpoint(watch->descriptor, ep);
    if (result) {
        free(binding);
        return result;
    }
    *binding = (struct binding){.watch = watch, .ep = ep, .uses = 1};
    list_init(&binding->awake);
    list_append(&ep->bindings, &binding->of_endpoint);
    watch->count++;
    place(binding);
    return 0;
}

int watch_add(struct watch *watch, struct endpoint *ep)
{
    if (watch->domain != ep->domain)
        return -FI_EDOMAIN;
    ward_join(&ep->ward, &watch->ward);
    ward_lock(&watch->ward);
    struct binding *binding = find_binding(watch, ep);
    int result = binding ? 0 : bind_anew(watch, ep);
    if (binding)
        binding->uses++;
    ward_unlock(&watch->ward);
    return result;
}

static void unbind(struct binding *binding)
{
    struct watch *watch = binding->watch;

    if (watch->descriptor >= 0)
        epoll_ctl(watch->descriptor, EPOLL_CTL_DEL, weft_ep_fd(binding->ep->weft), NULL);
    list_remove(&binding->of_endpoint);
    binding->uses = 0;
    watch->count--;
    place(binding);
    free(binding);
}

void watch_remove(struct watch *watch, struct endpoint *ep)
{
    ward_lock(&ep->ward);
    struct binding *binding = find_binding(watch, ep);
    if (binding && !--binding->uses)
        unbind(binding);
    ward_unlock(&ep->ward);
}

void watches_leave(struct endpoint *ep)
{
    ward_lock(&ep->ward);
    weft_list_each_safe (node, &ep->bindings)
        unbind(container_of(node, struct binding, of_endpoint));
    ward_unlock(&ep->ward);
}

/* ---- A watch's life ---- */

static void release(struct watch *watch)
{
    if (watch->descriptor >= 0)
        close(watch->descriptor);
    if (watch->bell >= 0)
        close(watch->bell);
    ward_fini(&watch->ward);
}

int watch_init(struct watch *watch, struct domain *domain, enum fi_wait_obj kind)
{
    *watch = (struct watch){.domain = domain, .kind = kind, .bell = -1, .descriptor = -1};
    list_init(&watch->awake);
    if (!wait_kind_offered(kind))
        return -FI_ENOSYS;
    int result = ward_init(&watch->ward, domain->shared) ? 0 : -FI_ENOMEM;
    if (!result && kind != FI_WAIT_NONE &&
        (watch->bell = descriptor_lift(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK))) < 0)
        result = -errno;
    if (!result && kind == FI_WAIT_FD)
        result = watch_open_descriptor(watch);
    if (result)
        release(watch);
    else
        domain->users++;
    return result;
}

int watch_fini(struct watch *watch)
{
    domain_lock(watch->domain);
    bool busy = watch->count;
    if (!busy)
        release(watch);
    domain_unlock(watch->domain);
    if (busy)
        return -FI_EBUSY;
    watch->domain->users--;
    return 0;
}
