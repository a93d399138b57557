/* What each of the device's completion statuses means, and what a person can do about it. */
#include <stdio.h>

#include "efa.h"

/* A lost packet always breaks its link. A read or write fails alone unless the peer is gone, and
 * for a peer that is gone the core adds its own advice. */
enum effect {
    FAULT,
    BAD_ACCESS,
    DENIED, /* packets can still carry it */
    BOUNCED,
    NO_ENDPOINT,
    STOPPED,
    NEVER_ANSWERED,
};

static const struct meaning {
    enum effect effect;
    const char *text;
} meanings[] = {
    [1] = {FAULT, "the queue pair was shut down under the request, as when the device is reset or "
                  "detached. See the kernel's log"},
    [2] = {FAULT, "the local queue pair has failed. See the kernel's log, and open a new endpoint"},
    [3] = {DENIED, "the devices do not support this operation between them. Use one instance type "
                   "for all peers"},
    [4] = {FAULT, "the address handle for the peer is no longer valid. Insert the peer again"},
    [5] = {FAULT, "the local buffer is not registered memory. Keep it mapped until the operation "
                  "completes"},
    [6] = {FAULT, "it is longer than the device or the receive buffer allows. Check that both "
                  "devices have the same packet size"},
    [7] = {BAD_ACCESS, "the peer's device refused the key, the range or the access right. Check "
                       "that the region is open, covers the range and allows the access"},
    [8] = {STOPPED, "the peer reset the connection"},
    [9] = {NO_ENDPOINT, "the peer's host answers, but has no such endpoint. Its process has ended "
                        "or closed the endpoint, or the address is from an earlier run"},
    [10] = {BOUNCED, "the peer has no receive buffer posted. It must make progress"},
    [11] = {FAULT, "the peer's receive buffer is too small for the packet. Check that both devices "
                   "have the same packet size, and turn off zero-copy receive on a libfabric peer"},
    [12] = {FAULT, "the peer's device gave an answer that this one does not understand. Check that "
                   "both hosts have a current EFA driver"},
    [13] = {STOPPED, "the peer's device stopped answering"},
    [14] = {DENIED, "the peer's device has no address handle for this host. The peer has removed "
                    "this endpoint, or has not heard from it over EFA yet"},
    [15] = {NEVER_ANSWERED, "the peer's device never answered. EFA needs both hosts in one subnet, "
                            "and a security group that allows all traffic to and from itself"},
    [18] = {DENIED, "the two queue pairs differ in a feature. Give both sides the same "
                    "hw_efa.unsolicited_write_recv"},
};

static const struct meaning *meaning_of(uint32_t status)
{
    static const struct meaning unknown = {
        FAULT, "the device reports a fault that this version of Weft does not know. See the "
               "kernel's log and the EFA driver's release notes"};
    bool is_known = status < sizeof(meanings) / sizeof(meanings[0]) && meanings[status].text;

    return is_known ? &meanings[status] : &unknown;
}

const char *status_text(uint32_t status)
{
    return meaning_of(status)->text;
}

/* How the link ends, or WEFT_OK if it goes on. */
static int link_status(const struct request *request, enum effect effect)
{
    if (effect == NO_ENDPOINT)
        return WEFT_ERR_PEER_DEAD;
    if (effect == NEVER_ANSWERED && !request->peer->answered)
        return WEFT_ERR_UNREACHABLE;
    if (effect == NEVER_ANSWERED || effect == STOPPED)
        return WEFT_ERR_LINK_DOWN;
    return request->kind == REQUEST_PACKET ? WEFT_ERR_HARDWARE : WEFT_OK;
}

static int transfer_status(const struct request *request, enum effect effect)
{
    switch (effect) {
    case BAD_ACCESS:
        return WEFT_ERR_ACCESS;
    case DENIED:
        return request->kind == REQUEST_READ ? WEFT_ERR_READ_DENIED : WEFT_ERR_WRITE_DENIED;
    case BOUNCED:
        return WEFT_ERR_AGAIN;
    default:
        return WEFT_ERR_HARDWARE;
    }
}

int status_apply(struct port *port, const struct request *request, uint32_t status)
{
    const enum effect effect = meaning_of(status)->effect;
    const int ending = link_status(request, effect);
    struct peer *peer = request->peer;
    char why[256];

    if (status == STATUS_NOT_POSTED)
        snprintf(why, sizeof(why),
                 "the EFA device did not take the request: %s. See the kernel's log",
                 strerror(request->post_error));
    else
        snprintf(why, sizeof(why), "EFA status %u: %s", status, status_text(status));

    if (ending != WEFT_OK)
        peer_fail(port, peer, ending, status == STATUS_NOT_POSTED ? 0 : (int)status, why);
    return weft_fail(peer->failed || !peer->link ? WEFT_ERR_PEER_LOST
                                                 : transfer_status(request, effect),
                     "%s", why);
}
