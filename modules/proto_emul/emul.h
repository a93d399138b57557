/* What the parts of proto_emul share. Each function is a step: see <weft/protocol.h>. */
#ifndef PROTO_EMUL_EMUL_H
#define PROTO_EMUL_EMUL_H

#include <weft/pull.h>
#include <weft/stream.h>

enum {
    READRSP = 5,
    ATOMRSP = 8,
    EAGER_RTW = 70,
    LONGCTS_RTW = 71,
    SHORT_RTR = 72,
    LONGCTS_RTR = 73,
    WRITE_RTA = 74,
    FETCH_RTA = 75,
    COMPARE_RTA = 76,
    LONGREAD_RTW = 130,
    DC_EAGER_RTW = 139,
    DC_LONGCTS_RTW = 140,
    DC_WRITE_RTA = 141,
};

typedef int start_fn(struct weft_module *self, struct weft_op *op);
typedef int receive_fn(struct weft_module *self, struct weft_op *op,
                       const struct weft_packet *packet);

start_fn write_eager_start, write_longcts_start, write_longread_start;
receive_fn eager_rtw_receive, longcts_rtw_receive, longread_rtw_receive;

start_fn read_short_start, read_longcts_start;
receive_fn rtr_receive, readrsp_receive;

start_fn atomic_start;
receive_fn rta_receive, atomrsp_receive;

static inline const struct weft_stream_service *find_stream(const struct weft_op *op,
                                                            struct weft_module **provider)
{
    return weft_op_service(op, WEFT_STREAM_SERVICE, WEFT_STREAM_VERSION, provider);
}

/* The result of a step whose request needs a service that this side has not loaded. */
static inline int reject_without(const char *service)
{
    return weft_fail(WEFT_ERR_REJECTED,
                     "no module offers the %s service; add one to weft.protocols", service);
}

#endif
