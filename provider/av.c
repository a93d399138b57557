/* Address vectors. Both kinds are one table: an fi_addr_t is an index, and the lowest free one is
 * given out first. An address that is inserted again keeps its index. */
#include "endpoint.h"

#define NO_SLOT UINT32_MAX
#define FIRST_CAPACITY 16

struct av_slot {
    uint8_t address[ADDRESS_SIZE];
    uint32_t insertions; /* 0: free */
    uint32_t next;       /* in its bucket's chain */
};

static bool in_use(const struct av *av, fi_addr_t index)
{
    return index < av->capacity && av->slots[index].insertions;
}

static void unpack(const struct av *av, const void *bytes, struct weft_address *address)
{
    *address = (struct weft_address){.length = av->domain->address_size};
    memcpy(address->bytes, bytes, address->length);
}

bool av_address(const struct av *av, fi_addr_t index, struct weft_address *address)
{
    if (!in_use(av, index))
        return false;
    unpack(av, av->slots[index].address, address);
    return true;
}

/* The link that leads to the address's slot, or else the NO_SLOT that ends its chain. */
static uint32_t *find(const struct av *av, const uint8_t *address)
{
    size_t size = av->domain->address_size;
    uint64_t hash = 0;

    for (size_t at = 0; at < size; at += sizeof hash) {
        uint64_t word;
        memcpy(&word, address + at, sizeof word);
        hash = (hash ^ word) * 0x9e3779b97f4a7c15u;
        hash ^= hash >> 32;
    }
    uint32_t *link = &av->buckets[hash & (av->capacity - 1)];
    while (*link != NO_SLOT && memcmp(av->slots[*link].address, address, size) != 0)
        link = &av->slots[*link].next;
    return link;
}

static void chain(struct av *av, uint32_t index)
{
    av->slots[index].next = NO_SLOT;
    *find(av, av->slots[index].address) = index;
}

static int grow(struct av *av)
{
    size_t used = av->capacity, capacity = used ? 2 * used : FIRST_CAPACITY;

    if (capacity > NO_SLOT)
        return -FI_ENOSPC;
    struct av_slot *slots = reallocarray(av->slots, capacity, sizeof *slots);
    if (!slots)
        return -FI_ENOMEM;
    av->slots = slots;
    uint32_t *buckets = reallocarray(av->buckets, capacity, sizeof *buckets);
    if (!buckets)
        return -FI_ENOMEM;
    av->buckets = buckets;
    av->capacity = capacity;

    memset(slots + used, 0, (capacity - used) * sizeof *slots);
    memset(buckets, 0xff, capacity * sizeof *buckets);
    for (uint32_t index = 0; index < used; index++)
        if (in_use(av, index))
            chain(av, index);
    return 0;
}

/* The contact for that index after `last`, or with NULL the first. Those that it returns stay while
 * the domain's lock is held, though other threads may add more. */
static struct contact *next_contact(struct av *av, fi_addr_t index, const struct contact *last)
{
    pthread_mutex_lock(&av->lock);
    struct keyed_node *first = keyed_first(&av->contacts, contact_key(index));
    struct keyed_node *next =
        last ? container_of(last->in_av.same.next, struct keyed_node, same) : first;
    pthread_mutex_unlock(&av->lock);
    return !next || (last && next == first) ? NULL : container_of(next, struct contact, in_av);
}

static int remove_one(struct av *av, fi_addr_t index)
{
    if (!in_use(av, index))
        return -FI_EINVAL;
    struct av_slot *slot = &av->slots[index];
    pthread_mutex_lock(&av->lock);
    slot->insertions--;
    pthread_mutex_unlock(&av->lock);
    if (slot->insertions)
        return 0;
    for (const struct contact *contact; (contact = next_contact(av, index, NULL));) {
        struct endpoint *ep = contact->ep;
        endpoint_enter(ep);
        peer_forget(ep, index);
        endpoint_leave(ep);
    }
    *find(av, slot->address) = slot->next;
    if (index < av->first_free)
        av->first_free = index;
    return 0;
}

static int tell(struct endpoint *ep, fi_addr_t index)
{
    endpoint_enter(ep);
    int result = peer_learn(ep, index);
    endpoint_leave(ep);
    return result;
}

/* Most endpoints learn of a peer when they first use it. One that knows it already is told again,
 * which gives a failed peer a fresh start. */
static int announce(struct av *av, fi_addr_t index)
{
    const struct contact *contact = NULL;
    int result = 0;

    while (!result && (contact = next_contact(av, index, contact)))
        result = tell(contact->ep, index);
    weft_list_each (node, &av->listeners)
        if (!result)
            result = tell(container_of(node, struct endpoint, in_listeners), index);
    return result;
}

static int occupy(struct av *av, const uint8_t *bytes, uint32_t *index)
{
    while (in_use(av, av->first_free))
        av->first_free++;
    int result = av->first_free == av->capacity ? grow(av) : 0;
    if (result)
        return result;
    *index = *find(av, bytes);
    if (*index == NO_SLOT) {
        *index = av->first_free;
        memcpy(av->slots[*index].address, bytes, av->domain->address_size);
        chain(av, *index);
    }
    av->slots[*index].insertions++;
    return 0;
}

static int insert_one(struct av *av, const uint8_t *bytes, fi_addr_t *inserted)
{
    struct weft_address address;
    uint32_t index;

    if (is_host_address(bytes)) {
        complain(
            "a host and a port do not lead to an endpoint; insert what fi_getname() gave there");
        return -FI_EADDRNOTAVAIL;
    }
    unpack(av, bytes, &address);
    int result = call_result(weft_address_check(&address));
    if (result)
        return result;
    pthread_mutex_lock(&av->lock);
    result = occupy(av, bytes, &index);
    pthread_mutex_unlock(&av->lock);
    if (result)
        return result;
    result = announce(av, index);
    if (result)
        remove_one(av, index);
    else
        *inserted = index;
    return result;
}

static int av_insert(struct fid_av *handle, const void *addresses, size_t count, fi_addr_t *indexes,
                     uint64_t flags, void *context)
{
    struct av *av = OBJECT(av, handle);
    int *errors = flags & FI_SYNC_ERR ? context : NULL;
    int inserted = 0;

    if (flags & ~(FI_MORE | FI_SYNC_ERR))
        return -FI_EBADFLAGS;
    if (count && !addresses)
        return -FI_EINVAL;
    domain_lock(av->domain);
    for (size_t i = 0; i < count; i++) {
        fi_addr_t index = FI_ADDR_NOTAVAIL;
        int result =
            insert_one(av, (const uint8_t *)addresses + i * av->domain->address_size, &index);
        inserted += !result;
        if (indexes)
            indexes[i] = index;
        if (errors)
            errors[i] = -result;
    }
    domain_unlock(av->domain);
    return inserted;
}

static int av_remove(struct fid_av *handle, fi_addr_t *indexes, size_t count, uint64_t flags)
{
    struct av *av = OBJECT(av, handle);
    int result = 0;

    if (flags)
        return -FI_EBADFLAGS;
    domain_lock(av->domain);
    for (size_t i = 0; i < count; i++)
        if (remove_one(av, indexes[i]))
            result = -FI_EINVAL;
    domain_unlock(av->domain);
    return result;
}

static int av_lookup(struct fid_av *handle, fi_addr_t index, void *buffer, size_t *size)
{
    struct av *av = OBJECT(av, handle);
    struct weft_address address;

    pthread_mutex_lock(&av->lock);
    bool found = av_address(av, index, &address);
    pthread_mutex_unlock(&av->lock);
    if (!found)
        return -FI_EINVAL;
    if (*size)
        memcpy(buffer, address.bytes, *size < address.length ? *size : address.length);
    *size = address.length;
    return 0;
}

static const char *av_format(struct fid_av *handle, const void *bytes, char *buffer, size_t *size)
{
    struct weft_address address;
    char text[WEFT_MAX_ADDRESS_TEXT];

    unpack(OBJECT(av, handle), bytes, &address);
    weft_address_format(&address, text);
    give_text(text, buffer, *size);
    *size = strlen(text) + 1;
    return buffer;
}

static int no_insert_service(struct fid_av *av, const char *node, const char *service,
                             fi_addr_t *index, uint64_t flags, void *context)
{
    return -FI_ENOSYS;
}

static int no_insert_range(struct fid_av *av, const char *node, size_t node_count,
                           const char *service, size_t service_count, fi_addr_t *indexes,
                           uint64_t flags, void *context)
{
    return -FI_ENOSYS;
}

static int av_close(struct fid *fid)
{
    struct av *av = OBJECT(av, fid);

    if (av->endpoint_count)
        return -FI_EBUSY;
    av->domain->users--;
    pthread_mutex_destroy(&av->lock);
    keyed_fini(&av->contacts);
    free(av->slots);
    free(av->buckets);
    free(av);
    return 0;
}

static struct fi_ops av_fid_ops = FID_OPS(av_close, no_bind, no_control);

static struct fi_ops_av av_ops = {
    .size = sizeof av_ops,
    .insert = av_insert,
    .insertsvc = no_insert_service,
    .insertsym = no_insert_range,
    .remove = av_remove,
    .lookup = av_lookup,
    .straddr = av_format,
};

int av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **handle,
            void *context)
{
    if (!attr || attr->type > FI_AV_TABLE)
        return -FI_EINVAL;
    if (attr->name || attr->rx_ctx_bits || attr->flags & ~FI_SYMMETRIC)
        return -FI_ENOSYS;
    struct av *av = calloc(1, sizeof *av);
    if (!av || !keyed_init(&av->contacts)) {
        free(av);
        return -FI_ENOMEM;
    }
    list_init(&av->listeners);
    pthread_mutex_init(&av->lock, NULL);
    if (attr->type == FI_AV_UNSPEC)
        attr->type = FI_AV_TABLE;
    av->handle.fid = (struct fid){FI_CLASS_AV, context, &av_fid_ops};
    av->handle.ops = &av_ops;
    av->domain = OBJECT(domain, domain);
    av->domain->users++;
    *handle = &av->handle;
    return 0;
}
