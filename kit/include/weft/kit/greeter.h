/* Exchanges the greeting over a non-blocking stream socket, and reads nothing beyond it. */
#ifndef WEFT_KIT_GREETER_H
#define WEFT_KIT_GREETER_H

#include <sys/types.h>
#include <weft/kit/greeting.h>

enum greeter_result {
    GREETER_PENDING,  /* call again when the socket is readable */
    GREETER_PROVEN,   /* the other side knows the listener's secret */
    GREETER_ENDED,    /* the connection ended first; if the listener had answered, call again */
    GREETER_STRANGER, /* something else is at the other end */
    GREETER_REFUSED,  /* the listener does not want this caller */
    GREETER_CROWDED,  /* the listener has no descriptor for this caller */
};

/* Set `fd`, and zero the rest. */
struct greeter {
    int fd;
    /* Optional: as recv() and send(), for a greeting inside a layer such as TLS. */
    ssize_t (*receive)(struct greeter *greeter, void *bytes, size_t length);
    ssize_t (*send)(struct greeter *greeter, const void *bytes, size_t length);

    const char *finding; /* after any result but the first two: what happened, in words */
    bool spoke;          /* this side has sent its challenge or its introduction */
    size_t received;     /* of the message that is arriving */
    struct greeting greeting;
};

/* The dialer's side, from when the socket is connected. */
enum greeter_result greeter_call(struct greeter *greeter, const struct weft_link *link);

/* For a dialer whose listener first announces a layer: GREETER_PROVEN once the banner is here. */
enum greeter_result greeter_expect(struct greeter *greeter, const char banner[8]);

/* The listener's side, from when the socket is accepted. Once the caller is proven and its address
 * known, it waits for greeter_decide(), which returns false if the connection has ended. */
enum greeter_result greeter_answer(struct greeter *greeter, const struct weft_port *port,
                                   struct weft_address *caller);
bool greeter_decide(struct greeter *greeter, const struct weft_port *port, bool welcome);

/* For listener_rules.refuse: the caller gets GREETER_CROWDED. */
void greeter_refuse(int fd);

#endif
