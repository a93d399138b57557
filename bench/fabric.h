/* Endpoints of Weft's libfabric provider, for benchmarks that keep both ends in one process. */
#ifndef BENCH_FABRIC_H
#define BENCH_FABRIC_H

#include <err.h>
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>
#include <string.h>

#define CHECK_FI(call) check_fi(call, #call)

struct fabric {
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *av;
};

static inline void check_fi(ssize_t status, const char *call)
{
    if (status < 0)
        errx(1, "%s: %s", call, fi_strerror((int)-status));
}

static inline void fabric_open(struct fabric *fabric, enum fi_threading threading)
{
    struct fi_info *hints = fi_allocinfo();

    hints->caps = FI_TAGGED | FI_DIRECTED_RECV;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->threading = threading;
    hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
    hints->fabric_attr->prov_name = strdup("weft");
    CHECK_FI(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &fabric->info));
    fi_freeinfo(hints);
    CHECK_FI(fi_fabric(fabric->info->fabric_attr, &fabric->fabric, NULL));
    CHECK_FI(fi_domain(fabric->fabric, fabric->info, &fabric->domain, NULL));
    CHECK_FI(fi_av_open(fabric->domain, &(struct fi_av_attr){0}, &fabric->av, NULL));
}

static inline void fabric_close(struct fabric *fabric)
{
    CHECK_FI(fi_close(&fabric->av->fid));
    CHECK_FI(fi_close(&fabric->domain->fid));
    CHECK_FI(fi_close(&fabric->fabric->fid));
    fi_freeinfo(fabric->info);
}

static inline struct fid_cq *fabric_queue(struct fabric *fabric)
{
    struct fi_cq_attr attr = {.format = FI_CQ_FORMAT_TAGGED};
    struct fid_cq *cq;

    CHECK_FI(fi_cq_open(fabric->domain, &attr, &cq, NULL));
    return cq;
}

static inline struct fid_ep *fabric_endpoint(struct fabric *fabric, struct fid_cq *cq)
{
    struct fid_ep *ep;

    CHECK_FI(fi_endpoint(fabric->domain, fabric->info, &ep, NULL));
    CHECK_FI(fi_ep_bind(ep, &fabric->av->fid, 0));
    CHECK_FI(fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV));
    CHECK_FI(fi_enable(ep));
    return ep;
}

static inline fi_addr_t fabric_insert(struct fabric *fabric, struct fid_ep *ep)
{
    char name[256];
    size_t length = sizeof(name);
    fi_addr_t address;

    CHECK_FI(fi_getname(&ep->fid, name, &length));
    if (fi_av_insert(fabric->av, name, 1, &address, 0, NULL) != 1)
        errx(1, "cannot insert an address");
    return address;
}

/* How many completions one read of the queue gave: 0 or 1. */
static inline size_t fabric_read(struct fid_cq *cq)
{
    struct fi_cq_tagged_entry entry;
    ssize_t count = fi_cq_read(cq, &entry, 1);

    if (count == -FI_EAGAIN)
        return 0;
    check_fi(count, "fi_cq_read");
    return (size_t)count;
}

#endif
