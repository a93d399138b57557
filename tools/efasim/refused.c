/* Verbs that the device lacks. Left undefined, they would reach the real library with an object
 * that it did not create.
 *
 * Some are newer than the headers at hand and none reads its arguments, so this file includes no
 * verbs header and gives them no parameters. */
#include <errno.h>
#include <stddef.h>

#define REFUSE(type, name, result)                                                                 \
    __attribute__((visibility("default"))) type name(void);                                        \
    type name(void)                                                                                \
    {                                                                                              \
        errno = EOPNOTSUPP;                                                                        \
        return result;                                                                             \
    }

/* Only SRD queue pairs, on host memory. */
REFUSE(void *, ibv_create_qp, NULL)
REFUSE(void *, ibv_create_srq, NULL)
REFUSE(void *, ibv_create_ah_from_wc, NULL)
REFUSE(void *, ibv_reg_dmabuf_mr, NULL)
REFUSE(void *, ibv_reg_mr_ex, NULL)
REFUSE(void *, efadv_create_comp_cntr, NULL)
REFUSE(int, ibv_rereg_mr, -1)
REFUSE(int, ibv_resize_cq, EOPNOTSUPP)
REFUSE(int, ibv_get_async_event, -1)
REFUSE(int, ibv_query_gid_type, -1)
REFUSE(int, _ibv_query_gid_ex, EOPNOTSUPP)
REFUSE(long, _ibv_query_gid_table, -EOPNOTSUPP)
REFUSE(int, efadv_query_mr, EOPNOTSUPP)
REFUSE(int, efadv_get_max_sq_depth, -EOPNOTSUPP)
REFUSE(int, efadv_get_max_rq_depth, -EOPNOTSUPP)

/* No promise about the order in which bytes land. */
REFUSE(int, ibv_query_qp_data_in_order, 0)

/* There are no hardware rings to map. This keeps libfabric off its direct data path. */
REFUSE(int, efadv_query_cq, EOPNOTSUPP)
REFUSE(int, efadv_query_qp_wqs, EOPNOTSUPP)
