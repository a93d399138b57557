/* A libfabric provider that does next to nothing, to show what Open MPI's way to any provider
 * costs. It passes tagged messages of up to 40 bytes between two processes, in one cache line each.
 * It has one endpoint, and knows no errors, threads, sleep or other peers.
 *
 *     cc -O2 -shared -fPIC -D_GNU_SOURCE bare_provider.c -o libbare-fi.so -lfabric
 */
#include <err.h>
#include <fcntl.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_tagged.h>
#include <rdma/providers/fi_prov.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define SLOTS 4096U
#define PAYLOAD 40
#define ADDRESS_SIZE 48

struct message {
    uint64_t tag;
    uint32_t data, length;
    char bytes[PAYLOAD];
};

struct ring {
    _Alignas(128) _Atomic size_t taken;
    struct {
        _Alignas(64) _Atomic size_t number; /* from 1, stored last */
        struct message message;
    } slots[SLOTS];
};

struct receive {
    uint64_t tag, ignore;
    void *buffer, *context;
};

#define QUEUE_OF(type)                                                                             \
    struct {                                                                                       \
        size_t head, tail;                                                                         \
        type items[SLOTS];                                                                         \
    }
#define AT(queue, index) ((queue).items[(index) % SLOTS])
#define APPEND(queue) (*(need((queue).tail - (queue).head < SLOTS), &AT(queue, (queue).tail++)))
/* The older items move up, and mostly there are none. */
#define REMOVE(queue, index)                                                                       \
    for (size_t at = (index), first = (queue).head++; at > first; at--)                            \
    AT(queue, at) = AT(queue, at - 1)

static char own_address[ADDRESS_SIZE];
static struct ring *in, *out;
static size_t sent, room_end, taken;
static QUEUE_OF(struct receive) posted;
static QUEUE_OF(struct message) waiting;
static QUEUE_OF(struct fi_cq_tagged_entry) entries;
static void *missed; /* the context of a peek that found nothing */

static void need(bool holds)
{
    if (!holds)
        errx(1, "the bare provider cannot do that");
}

/* ---- Messages ---- */

static void report(const struct message *message, void *context)
{
    APPEND(entries) = (struct fi_cq_tagged_entry){context, FI_TAGGED | FI_RECV, message->length,
                                                  NULL,    message->data,       message->tag};
}

static void deliver(const struct message *message, void *buffer, void *context)
{
    memcpy(buffer, message->bytes, message->length);
    report(message, context);
}

static void arrive(const struct message *message)
{
    for (size_t i = posted.head; i < posted.tail; i++) {
        if (!((AT(posted, i).tag ^ message->tag) & ~AT(posted, i).ignore)) {
            deliver(message, AT(posted, i).buffer, AT(posted, i).context);
            REMOVE(posted, i);
            return;
        }
    }
    APPEND(waiting) = *message;
}

static size_t find_waiting(uint64_t tag, uint64_t ignore)
{
    size_t i = waiting.head;

    while (i < waiting.tail && (AT(waiting, i).tag ^ tag) & ~ignore)
        i++;
    return i;
}

static ssize_t receive(struct fid_ep *ep, void *buffer, size_t length, void *desc, fi_addr_t from,
                       uint64_t tag, uint64_t ignore, void *context)
{
    size_t i = find_waiting(tag, ignore);

    if (i == waiting.tail) {
        APPEND(posted) = (struct receive){tag, ignore, buffer, context};
        return 0;
    }
    deliver(&AT(waiting, i), buffer, context);
    REMOVE(waiting, i);
    return 0;
}

static ssize_t peek(struct fid_ep *ep, const struct fi_msg_tagged *wanted, uint64_t flags)
{
    size_t i = find_waiting(wanted->tag, wanted->ignore);

    need((flags & (FI_PEEK | FI_CLAIM)) == FI_PEEK);
    if (i == waiting.tail)
        missed = wanted->context;
    else
        report(&AT(waiting, i), wanted->context);
    return 0;
}

static ssize_t inject(struct fid_ep *ep, const void *buffer, size_t length, uint64_t data,
                      fi_addr_t to, uint64_t tag)
{
    struct message *message = &out->slots[sent % SLOTS].message;

    need(length <= PAYLOAD);
    if (sent == room_end && sent == (room_end = out->taken + SLOTS))
        return -FI_EAGAIN;
    memcpy(message->bytes, buffer, length);
    message->tag = tag;
    message->data = (uint32_t)data;
    message->length = (uint32_t)length;
    atomic_store_explicit(&out->slots[sent % SLOTS].number, sent + 1, memory_order_release);
    sent++;
    return 0;
}

static ssize_t send_data(struct fid_ep *ep, const void *buffer, size_t length, void *desc,
                         uint64_t data, fi_addr_t to, uint64_t tag, void *context)
{
    if (inject(ep, buffer, length, data, to, tag))
        return -FI_EAGAIN;
    APPEND(entries) = (struct fi_cq_tagged_entry){context, FI_TAGGED | FI_SEND};
    return 0;
}

static ssize_t read_entries(struct fid_cq *cq, void *buffer, size_t most)
{
    size_t count = 0;

    if (entries.head == entries.tail && in->slots[taken % SLOTS].number == taken + 1) {
        arrive(&in->slots[taken++ % SLOTS].message);
        atomic_store_explicit(&in->taken, taken, memory_order_release);
    }
    while (count < most && entries.head < entries.tail)
        ((struct fi_cq_tagged_entry *)buffer)[count++] = AT(entries, entries.head++);
    return count ? (ssize_t)count : missed ? -FI_EAVAIL : -FI_EAGAIN;
}

static ssize_t read_error(struct fid_cq *cq, struct fi_cq_err_entry *entry, uint64_t flags)
{
    entry->op_context = missed;
    entry->err = FI_ENOMSG;
    missed = NULL;
    return 1;
}

/* ---- Meeting: an address is the path of a ring ---- */

static struct ring *map_ring(int fd)
{
    void *ring = mmap(NULL, sizeof(struct ring), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    need(ring != MAP_FAILED);
    return ring;
}

static int get_name(fid_t fid, void *address, size_t *length)
{
    bool fits = *length >= ADDRESS_SIZE;

    *length = ADDRESS_SIZE;
    if (fits)
        memcpy(address, own_address, ADDRESS_SIZE);
    return fits ? 0 : -FI_ETOOSMALL;
}

static int insert(struct fid_av *av, const void *addresses, size_t count, fi_addr_t *indexes,
                  uint64_t flags, void *context)
{
    for (size_t i = 0; i < count; i++) {
        const char *address = (const char *)addresses + i * ADDRESS_SIZE;

        indexes[i] = strcmp(address, own_address) != 0;
        if (indexes[i])
            out = map_ring(open(address, O_RDWR));
    }
    return (int)count;
}

static int forget(struct fid_av *av, fi_addr_t *indexes, size_t count, uint64_t flags)
{
    return 0;
}

/* ---- Objects: there is one of each ---- */

static int close_any(struct fid *fid)
{
    return 0;
}

static int bind_any(struct fid *fid, struct fid *other, uint64_t flags)
{
    return 0;
}

static int control_any(struct fid *fid, int command, void *arg)
{
    return 0;
}

static int set_option(fid_t fid, int level, int name, const void *value, size_t length)
{
    return -FI_ENOPROTOOPT;
}

#define OPS(type, ...) (&(struct type){sizeof(struct type), __VA_ARGS__})
static struct fi_ops any = {sizeof(any), close_any, bind_any, control_any};

static struct fid_ep the_endpoint = {
    .fid.ops = &any,
    .ops = OPS(fi_ops_ep, .setopt = set_option),
    .cm = OPS(fi_ops_cm, .getname = get_name),
    .tagged = OPS(fi_ops_tagged, .recv = receive, .recvmsg = peek, .senddata = send_data,
                  .injectdata = inject),
};
static struct fid_cq the_cq = {{.ops = &any},
                               OPS(fi_ops_cq, .read = read_entries, .readerr = read_error)};
static struct fid_av the_av = {{.ops = &any}, OPS(fi_ops_av, .insert = insert, .remove = forget)};

static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep,
                         void *context)
{
    int fd = memfd_create("bare", 0);

    need(!in && ftruncate(fd, sizeof(*in)) == 0);
    in = map_ring(fd);
    snprintf(own_address, ADDRESS_SIZE, "/proc/%d/fd/%d", getpid(), fd);
    *ep = &the_endpoint;
    return 0;
}

static int open_cq(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **cq,
                   void *context)
{
    *cq = &the_cq;
    return 0;
}

static int open_av(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **av,
                   void *context)
{
    *av = &the_av;
    return 0;
}

static struct fid_domain the_domain = {
    {.ops = &any},
    OPS(fi_ops_domain, .av_open = open_av, .cq_open = open_cq, .endpoint = open_endpoint)};

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
                       void *context)
{
    *domain = &the_domain;
    return 0;
}

static struct fid_fabric the_fabric = {{.ops = &any}, OPS(fi_ops_fabric, .domain = open_domain)};

static int open_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
    *fabric = &the_fabric;
    return 0;
}

static int get_info(uint32_t version, const char *node, const char *service, uint64_t flags,
                    const struct fi_info *hints, struct fi_info **result)
{
    if (!hints || hints->ep_attr->type != FI_EP_RDM || hints->caps & (FI_RMA | FI_HMEM))
        return -FI_ENODATA;

    struct fi_info *info = *result = fi_allocinfo();

    need(info);
    info->caps = hints->caps;
    info->ep_attr->type = FI_EP_RDM;
    info->tx_attr->inject_size = PAYLOAD;
    info->ep_attr->max_msg_size = PAYLOAD;
    info->ep_attr->mem_tag_format = UINT64_MAX;
    info->domain_attr->cq_data_size = sizeof(uint32_t);
    info->domain_attr->name = strdup("bare");
    info->fabric_attr->name = strdup("bare");
    return 0;
}

FI_EXT_INI;

FI_EXT_INI
{
    static struct fi_provider provider = {
        .version = 1, .name = "bare", .getinfo = get_info, .fabric = open_fabric};

    provider.fi_version = fi_version();
    return &provider;
}
