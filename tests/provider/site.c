#include "site.h"
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAX_SITES 64
#define MAX_REGIONS 16

struct site *a, *b;

static struct site *sites[MAX_SITES];
static size_t site_count;
static struct {
    struct site *owner;
    struct fid_mr *mr;
} regions[MAX_REGIONS];
static size_t region_count;

struct fi_info *hints_for(const char *provider)
{
    const char *build = getenv("top_builddir");
    char directory[PATH_MAX];

    snprintf(directory, sizeof directory, "%s/provider/.libs", build ? build : ".");
    setenv("FI_PROVIDER_PATH", directory, 1);
    setenv("FI_PROVIDER", "weft,efa", 1);
    struct fi_info *hints = fi_allocinfo();
    require(hints);
    hints->fabric_attr->prov_name = strdup(provider);
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_PROV_KEY | FI_MR_ALLOCATED;
    return hints;
}

/* libfabric's own EFA provider never frees what it learns of a device on being loaded. */
static void load_providers(const struct fi_info *hints)
{
    static bool loaded;
    struct fi_info *info;

    excuse_leaks(true);
    if (!loaded && fi_getinfo(fi_version(), NULL, NULL, 0, hints, &info) == 0)
        fi_freeinfo(info);
    excuse_leaks(false);
    loaded = true;
}

int get_info(const struct fi_info *hints, struct fi_info **info)
{
    load_providers(hints);
    return fi_getinfo(fi_version(), NULL, NULL, 0, hints, info);
}

void configure(const char *settings)
{
    char *all;

    require(asprintf(&all, "hw_tcp.interface=lo;progress.thread=no;%s", settings) > 0);
    setenv("WEFT_SET", all, 1);
    free(all);
}

static void open_domain(struct site *site, const struct plan *plan)
{
    struct fi_av_attr av = {.type = plan->av_type};
    struct fi_cq_attr cq = {
        .size = 4,
        .format = plan->format ? plan->format : FI_CQ_FORMAT_TAGGED,
        .wait_obj = plan->wait,
    };

    require_done(fi_fabric(site->info->fabric_attr, &site->fabric, NULL));
    require_done(fi_domain(site->fabric, site->info, &site->domain, NULL));
    require_done(fi_av_open(site->domain, &av, &site->av, NULL));
    require_done(fi_cq_open(site->domain, &cq, &site->cq, NULL));
}

static struct fid_cntr *bind_counter(struct site *site, enum fi_wait_obj wait, uint64_t flags)
{
    struct fid_cntr *counter;

    require_done(
        fi_cntr_open(site->domain, &(struct fi_cntr_attr){.wait_obj = wait}, &counter, NULL));
    require_done(fi_ep_bind(site->ep, &counter->fid, flags));
    return counter;
}

static void open_endpoint(struct site *site, const struct plan *plan)
{
    require_done(fi_endpoint(site->domain, site->info, &site->ep, site));
    require_done(fi_ep_bind(site->ep, &site->av->fid, 0));
    require_done(fi_ep_bind(site->ep, &site->cq->fid, FI_TRANSMIT | FI_RECV | plan->bind_flags));
    if (plan->counters) {
        site->sent = bind_counter(site, plan->wait, FI_SEND);
        site->received = bind_counter(site, plan->wait, FI_RECV);
        site->written = bind_counter(site, plan->wait, FI_WRITE);
        site->read = bind_counter(site, plan->wait, FI_READ);
    }
    if (plan->caps & FI_RMA_EVENT) {
        site->written_by_peers = bind_counter(site, plan->wait, FI_REMOTE_WRITE);
        site->read_by_peers = bind_counter(site, plan->wait, FI_REMOTE_READ);
    }
    if (plan->events) {
        struct fi_eq_attr attr = {.wait_obj = FI_WAIT_FD};
        require_done(fi_eq_open(site->fabric, &attr, &site->eq, NULL));
        require_done(fi_ep_bind(site->ep, &site->eq->fid, 0));
    }
    require_done(fi_enable(site->ep));
    site->name_length = sizeof site->name;
    require_done(fi_getname(&site->ep->fid, site->name, &site->name_length));
}

struct site *site_open(struct plan plan)
{
    struct site *site = test_alloc(sizeof *site);
    struct fi_info *hints = hints_for(plan.provider ? plan.provider : "weft");

    if (plan.beside) {
        site->fabric = plan.beside->fabric;
        site->domain = plan.beside->domain;
        site->av = plan.beside->av;
        site->cq = plan.beside->cq;
        site->borrows = true;
    }
    hints->caps = ALL_TRANSFERS | plan.caps;
    hints->domain_attr->data_progress = plan.automatic ? FI_PROGRESS_AUTO : FI_PROGRESS_UNSPEC;
    if (plan.chosen_keys)
        hints->domain_attr->mr_mode = 0;
    hints->tx_attr->op_flags = plan.transmit_flags;
    hints->rx_attr->op_flags = plan.receive_flags;
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
    hints->domain_attr->threading = plan.threading ? plan.threading : FI_THREAD_DOMAIN;
    load_providers(hints);
    require_done(fi_getinfo(fi_version(), plan.source, NULL, plan.source ? FI_SOURCE : 0, hints,
                            &site->info));
    fi_freeinfo(hints);
    /* libfabric's own EFA provider leaks part of each endpoint. */
    if (plan.provider)
        excuse_leaks(true);
    if (!plan.beside)
        open_domain(site, &plan);
    open_endpoint(site, &plan);
    if (plan.provider)
        excuse_leaks(false);
    require(site_count < MAX_SITES);
    return sites[site_count++] = site;
}

#define CLOSE(handle) require_done((handle) ? fi_close(&(handle)->fid) : 0)

void site_close(struct site *site)
{
    CLOSE(site->ep);
    for (size_t i = 0; i < region_count; i++)
        if (regions[i].owner == site)
            CLOSE(regions[i].mr);
    CLOSE(site->sent);
    CLOSE(site->received);
    CLOSE(site->written);
    CLOSE(site->read);
    CLOSE(site->written_by_peers);
    CLOSE(site->read_by_peers);
    CLOSE(site->eq);
    if (!site->borrows) {
        CLOSE(site->cq);
        CLOSE(site->av);
        CLOSE(site->domain);
        CLOSE(site->fabric);
    }
    fi_freeinfo(site->info);
    site->ep = NULL;
}

fi_addr_t site_insert(struct site *site, const struct site *other)
{
    fi_addr_t index;

    require_eq(fi_av_insert(site->av, other->name, 1, &index, 0, NULL), 1);
    return index;
}

void sites_open(struct plan for_a, struct plan for_b)
{
    a = site_open(for_a);
    b = site_open(for_b);
    a->peer = site_insert(a, b);
    b->peer = site_insert(b, a);
}

void sites_close(void)
{
    for (; site_count; site_count--)
        if (sites[site_count - 1]->ep)
            site_close(sites[site_count - 1]);
    region_count = 0;
}

bool use_hardware(size_t turn)
{
    static const char *const settings[] = {"weft.hardware=hw_shm", "weft.hardware=hw_tcp"};

    sites_close();
    if (turn == COUNT(settings))
        return false;
    test_case("%s", settings[turn]);
    configure(settings[turn]);
    return true;
}

void progress(void)
{
    for (size_t i = 0; i < site_count; i++)
        if (sites[i]->ep && !sites[i]->borrows && !sites[i]->away)
            fi_cq_read(sites[i]->cq, NULL, 0);
    sched_yield();
}

void require_quiet(struct site *site)
{
    struct fi_cq_tagged_entry entry;

    for (uint64_t end = now_ms() + 50; now_ms() < end;)
        progress();
    require_code(fi_cq_read(site->cq, &entry, 1), -FI_EAGAIN);
}

struct entry expect_error(struct site *site, const void *context, int error)
{
    struct entry entry = {0};
    const char *text = "a success";
    ssize_t result;

    progress_until((result = fi_cq_readfrom(site->cq, &entry.fi, 1, &entry.source)) != -FI_EAGAIN);
    if (result != 1) {
        require_code(result, -FI_EAVAIL);
        require_eq(fi_cq_readerr(site->cq, &entry.fi, 0), 1);
        text = fi_cq_strerror(site->cq, entry.fi.prov_errno, entry.fi.err_data, NULL, 0);
    }
    require(entry.fi.err == error, "error %d, not %d: %s", entry.fi.err, error, text);
    require(entry.fi.op_context == context);
    return entry;
}

struct entry expect_entry(struct site *site, const void *context)
{
    return expect_error(site, context, 0);
}

struct exposed expose(struct site *site, size_t length)
{
    void *bytes = test_alloc(length);

    require(region_count < MAX_REGIONS);
    regions[region_count].owner = site;
    struct fid_mr **mr = &regions[region_count++].mr;
    require_done(fi_mr_reg(site->domain, bytes, length, FI_REMOTE_READ | FI_REMOTE_WRITE, 0, 0, 0,
                           mr, NULL));
    return (struct exposed){bytes, (uintptr_t)bytes, fi_mr_key(*mr)};
}

void pass_message(struct site *from, struct site *to, size_t length)
{
    void *out = pattern_alloc(length + 1, length), *in = test_alloc(length + 1);

    posted(fi_trecv(to->ep, in, length, NULL, FI_ADDR_UNSPEC, length, 0, in));
    posted(fi_tsenddata(from->ep, out, length, NULL, 77, from->peer, length, out));
    struct entry got = expect_entry(to, in);
    /* libfabric's efa adds FI_MSG. */
    require_eq(got.fi.flags & ~FI_MSG, FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA);
    require(got.fi.len == length && got.fi.tag == length && got.fi.data == 77);
    require_pattern(in, length, length);
    uint64_t flags = expect_entry(from, out).fi.flags;
    require_eq(flags & (FI_TAGGED | FI_SEND | FI_RECV), FI_TAGGED | FI_SEND);
}

void write_and_read_back(struct site *from, struct exposed far, size_t length)
{
    void *out = pattern_alloc(length, length), *in = test_alloc(length);

    posted(fi_write(from->ep, out, length, NULL, from->peer, far.address, far.key, out));
    require_eq(expect_entry(from, out).fi.flags, FI_RMA | FI_WRITE);
    require_pattern(far.bytes, length, length);
    posted(fi_read(from->ep, in, length, NULL, from->peer, far.address, far.key, in));
    require_eq(expect_entry(from, in).fi.flags, FI_RMA | FI_READ);
    require_pattern(in, length, length);
}

static int real_errors, capture;

void capture_errors(void)
{
    real_errors = dup(STDERR_FILENO);
    capture = memfd_create("errors", 0);
    require(real_errors >= 0 && capture >= 0 && dup2(capture, STDERR_FILENO) >= 0);
}

const char *captured_errors(void)
{
    char *text = test_alloc(8 * KIB);

    dup2(real_errors, STDERR_FILENO);
    require(pread(capture, text, 8 * KIB - 1, 0) >= 0);
    close(real_errors);
    close(capture);
    return text;
}
