/* The conversation between the two processes, apart from the traffic that is measured.
 *
 * To its own child the driver talks over a socket pair. To a listener it talks over a Weft
 * endpoint with fixed routes, so that no experiment can cut the line or show in its counters. */
#ifndef PERF_CONTROL_H
#define PERF_CONTROL_H

#include "job.h"
#include <weft/module.h>

#define MAX_ERROR 640

/* The driver asks, and the peer answers with the same verb. */
enum verb {
    VERB_OPEN = 0x70660001, /* make a lane; the first number stands for the conversation's format */
    VERB_START,             /* get ready for a job */
    VERB_FINISH,            /* the driver's part is over; answered when the peer's is too */
    VERB_QUIT,              /* not answered */
    VERB_FAILED,            /* either side's last words */
};

struct note {
    uint32_t verb;
    uint32_t lane;
    union {
        struct {
            struct weft_address address;
            uint32_t variant; /* which of the compared configurations */
            char route[WEFT_MAX_NAME];
        } open;
        struct {
            struct job job;
            struct weft_remote memory;
        } start;
        struct {
            int32_t status;
            char text[MAX_ERROR];
        } failed;
    };
};

struct control {
    int fd; /* the socket, or -1 */
    struct weft_context *context;
    struct weft_ep *ep;
    weft_peer_t peer; /* WEFT_ANY_PEER until a listener has its client */
    struct note inbox;
    bool receiving, arrived;
    bool peer_failed; /* `error` holds its last words */
    int status;       /* once the line is broken */
    char error[MAX_ERROR + 32];
};

void control_adopt(struct control *control, int fd);

/* Opens the Weft endpoint. Without an address to call, the first peer to speak is the partner. */
int control_open(struct control *control, const struct weft_context_attr *attr,
                 const struct weft_address *address);
void control_close(struct control *control);

/* These return control->status. */
int control_cut(struct control *control, int status, const char *text);
int control_send(struct control *control, const struct note *note);
int control_poll(struct control *control); /* never blocks; sets `arrived` */
int control_receive(struct control *control, struct note *note);

/* Tells the other side why this one gives up. */
void control_send_failure(struct control *control, int status, const char *text);

#endif
