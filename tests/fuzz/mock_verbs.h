/* Stands in for libibverbs and librdmacm, so that hw_verbs runs with no device and no network.
 * mock0 and mock1 have IPv4 addresses in two subnets, and mock2 has an IPv6 address. */
#ifndef FUZZ_MOCK_VERBS_H
#define FUZZ_MOCK_VERBS_H

#include "fuzz.h"

#include <rdma/rdma_cma.h>
#include <weft/kit/list.h>

enum message_kind {
    KNOCK,
    ANSWER,
    REFUSAL,
    INTRODUCTION,
};

/* A part of a greeting, on its way. */
struct message {
    enum message_kind kind;
    size_t length;
    uint8_t bytes[UINT8_MAX + 1]; /* zeros follow it */
    bool is_forged;               /* then its receiver must not go on with the call */
};

extern struct mock {
    bool present; /* until then, the host's own interfaces show */
    void (*tamper)(struct message *message);
    unsigned calls_until_failure;
    int failure; /* its errno */
    unsigned open_objects, introductions, oversized_packets;
} mock;

/* ---- mock_device.c ---- */

/* Counts a call that may fail. If this one does, errno is set. */
bool mock_fails(void);

/* NULL if no device has that address. */
struct ibv_context *mock_device_at(const struct sockaddr *address);

/* Its first packet is an introduction. */
void mock_mark_caller(uint32_t qp_number);

/* ---- mock_manager.c ---- */

/* Ends one of the calls or connections with that event. */
void mock_end_call(unsigned which, enum rdma_cm_event_type type, int status);

#endif
