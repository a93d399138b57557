/* All of connection set-up over sockets of any family: it listens, calls, admits only holders of
 * the address, and gives each link a line on which the other end has proved who it is.
 *
 * The switchboard takes port->state and link->state. The latter is the line to send on. A link has
 * a second line, only to receive on, if both sides call at once or an endpoint calls itself. */
#ifndef WEFT_KIT_SWITCHBOARD_H
#define WEFT_KIT_SWITCHBOARD_H

#include <sys/socket.h>
#include <weft/kit/greeter.h>
#include <weft/kit/listener.h>

/* The start of the module's own struct, which the switchboard allocates, zeroes and frees. */
struct line {
    struct watch watch; /* a non-blocking socket that wants EPOLLIN at first */
    struct weft_link *link;
    struct line *next; /* of the same link */
    struct greeter greeter;
    bool greeted; /* until then the socket is the switchboard's */
};

struct switchboard_rules {
    size_t switchboard_size, line_size;
    int socket_type; /* SOCK_STREAM or SOCK_SEQPACKET */
    /* A greeted line's socket has what its watch wants, or has ended. */
    void (*ready)(struct line *line, uint32_t happened);
    /* Optional: the line is about to be freed, so return its tickets. */
    void (*leave)(struct line *line);
};

/* The start of the module's own struct for a port, likewise. */
struct switchboard {
    struct events events;
    struct listener listener;
    const struct switchboard_rules *rules;
};

/* For open_port(). It replaces *name with the name that was bound, such as a chosen TCP port. */
int switchboard_open(struct weft_port *port, const struct switchboard_rules *rules,
                     struct sockaddr *name, socklen_t length);
/* For connect(), and returns what that does. It waits without a time-out: a peer may be busy. */
int switchboard_call(struct weft_link *link, const struct sockaddr *name, socklen_t length);

/* These serve as close_port(), poll(), service() and close_link(). Every event makes the port's
 * descriptor readable, so sleeping needs no arm(). */
void switchboard_close(struct weft_port *port);
int switchboard_poll(struct weft_port *port);
void switchboard_service(struct weft_port *port);
void switchboard_hang_up(struct weft_link *link);

#endif
