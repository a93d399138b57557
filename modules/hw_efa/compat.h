/* What later releases of rdma-core added to <infiniband/efadv.h>.
 *
 * libefa's binary interface only grows, and it reports a capability only if it can use it too. So
 * the device and the library found at run time decide what works, not the headers of the build. */
#ifndef HW_EFA_COMPAT_H
#define HW_EFA_COMPAT_H

#include <infiniband/efadv.h>
#include <stdbool.h>
#include <string.h>

/* rdma-core 46 */
#if !HAVE_DECL_EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE
#define EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE (1 << 3)
#endif

/* rdma-core 52 */
#if HAVE_DECL_EFADV_DEVICE_ATTR_CAPS_UNSOLICITED_WRITE_RECV

static inline void ask_for_unsolicited_writes(struct efadv_qp_init_attr *attr)
{
    attr->flags = EFADV_QP_FLAGS_UNSOLICITED_WRITE_RECV;
}

#else

#define EFADV_DEVICE_ATTR_CAPS_UNSOLICITED_WRITE_RECV (1 << 4)
#define EFADV_WC_EX_WITH_IS_UNSOLICITED (1 << 1)

static inline void ask_for_unsolicited_writes(struct efadv_qp_init_attr *attr)
{
    const uint16_t flags = 1;

    memcpy(attr->reserved, &flags, sizeof(flags));
}

static inline bool efadv_wc_is_unsolicited(struct efadv_cq *cq)
{
    const struct {
        struct efadv_cq known;
        bool (*wc_is_unsolicited)(struct efadv_cq *cq);
    } *longer = (void *)cq;

    return longer->wc_is_unsolicited(cq);
}

#endif
#endif
