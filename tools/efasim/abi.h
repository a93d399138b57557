/* The binary interface of libefa, in its longest form.
 *
 * One build of the device serves programs compiled against any rdma-core, older or newer than the
 * one at hand. So it cannot use <infiniband/efadv.h>, which knows only its own release. */
#ifndef EFASIM_ABI_H
#define EFASIM_ABI_H

#include <infiniband/verbs.h>
#include <stdbool.h>

#define EXPORT __attribute__((visibility("default")))

enum {
    CAP_RDMA_READ = 1 << 0,
    CAP_RNR_RETRY = 1 << 1,
    CAP_CQ_WITH_SGID = 1 << 2,
    CAP_RDMA_WRITE = 1 << 3,
    CAP_UNSOLICITED_WRITE_RECV = 1 << 4,

    WC_WITH_SGID = 1 << 0,
    WC_WITH_IS_UNSOLICITED = 1 << 1,

    QP_TYPE_SRD = 0,
    QP_UNSOLICITED_WRITE_RECV = 1 << 0,

    AHN_UNKNOWN = 0xffff,
    RNR_RETRY_FOREVER = 7,
};

/* What ibv_wc_read_vendor_err() gives. */
enum status {
    STATUS_OK = 0,
    STATUS_FLUSHED = 1,
    STATUS_QP_FAULT = 2,
    STATUS_UNSUPPORTED = 3,
    STATUS_BAD_AH = 4,
    STATUS_BAD_LKEY = 5,
    STATUS_BAD_LENGTH = 6,
    STATUS_BAD_RKEY = 7,
    STATUS_REMOTE_ABORT = 8,
    STATUS_NO_SUCH_QP = 9,
    STATUS_RNR = 10,
    STATUS_RECEIVE_TOO_SMALL = 11,
    STATUS_BAD_RESPONSE = 12,
    STATUS_UNRESPONSIVE = 13,
    STATUS_UNKNOWN_PEER = 14,
    STATUS_UNREACHABLE = 15,
    STATUS_FEATURE_MISMATCH = 18,
};

struct efadv_device_attr {
    uint64_t comp_mask;
    uint32_t max_sq_wr;
    uint32_t max_rq_wr;
    uint16_t max_sq_sge;
    uint16_t max_rq_sge;
    uint16_t inline_buf_size;
    uint16_t inline_buf_size_ex;
    uint32_t device_caps;
    uint32_t max_rdma_size;
};

struct efadv_ah_attr {
    uint64_t comp_mask;
    uint16_t ahn;
    uint8_t reserved[6];
};

/* The part of each that every release has. Whatever follows must be zero. */
struct efadv_qp_init_attr {
    uint64_t comp_mask;
    uint32_t driver_qp_type;
    uint16_t flags;
    uint8_t sl;
    uint8_t reserved;
};

struct efadv_cq_init_attr {
    uint64_t comp_mask;
    uint64_t wc_flags;
};

struct efadv_cq {
    uint64_t comp_mask;
    int (*wc_read_sgid)(struct efadv_cq *cq, union ibv_gid *sgid);
    bool (*wc_is_unsolicited)(struct efadv_cq *cq);
};

int efadv_query_device(struct ibv_context *ibv, struct efadv_device_attr *attr, uint32_t size);
int efadv_query_ah(struct ibv_ah *ibv, struct efadv_ah_attr *attr, uint32_t size);
struct ibv_cq_ex *efadv_create_cq(struct ibv_context *ibv, struct ibv_cq_init_attr_ex *attr,
                                  struct efadv_cq_init_attr *efa_attr, uint32_t size);
struct efadv_cq *efadv_cq_from_ibv_cq_ex(struct ibv_cq_ex *ibv);
struct ibv_qp *efadv_create_qp_ex(struct ibv_context *ibv, struct ibv_qp_init_attr_ex *attr,
                                  struct efadv_qp_init_attr *efa_attr, uint32_t size);
struct ibv_qp *efadv_create_driver_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr,
                                      uint32_t type);

#endif
