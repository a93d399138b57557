#include <stdlib.h>
#include <weft/kit/descriptor.h>
#include <weft/kit/switchboard.h>

struct guest {
    struct caller caller;
    struct greeter greeter;
};

static int open_socket(const struct switchboard *board, const struct sockaddr *name)
{
    return descriptor_lift(
        socket(name->sa_family, board->rules->socket_type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

/* For a call that has set errno. Closes fd, which may be -1. */
static int give_up(int fd, int status, const char *what)
{
    char text[ERROR_TEXT_SIZE];

    weft_fail(status, "cannot %s: %s", what, error_explain(errno, text));
    if (fd >= 0)
        close(fd);
    return status;
}

/* ---- Lines ---- */

static void greet(struct line *line)
{
    errno = 0;

    const enum greeter_result result = greeter_call(&line->greeter, line->link);
    const bool may_return = result == GREETER_ENDED && errno != ECONNREFUSED;

    if (result == GREETER_PROVEN) {
        line->greeted = true;
        weft_link_ready(line->link);
    } else if (result != GREETER_PENDING) {
        watch_close(&line->watch);
        weft_link_fail(line->link, may_return ? WEFT_ERR_LINK_DOWN : WEFT_ERR_UNREACHABLE, 0, "%s",
                       line->greeter.finding);
    }
}

static void line_ready(struct watch *watch, uint32_t happened)
{
    struct line *line = container_of(watch, struct line, watch);
    const struct switchboard *board = line->link->port->state;

    if (line->greeted)
        board->rules->ready(line, happened);
    else
        greet(line);
}

/* Takes over fd. */
static int add_line(struct weft_link *link, int fd, bool greeted)
{
    struct switchboard *board = link->port->state;
    struct line *line = calloc(1, board->rules->line_size), *first = link->state;

    if (!line)
        return give_up(fd, WEFT_ERR_NO_MEMORY, "keep a connection");
    *line = (struct line){.link = link, .greeter.fd = fd, .greeted = greeted};
    watch_init(&line->watch, &board->events, fd, line_ready);
    if (!watch_want(&line->watch, EPOLLIN)) {
        const int status = give_up(fd, WEFT_ERR_SYSTEM, "watch a connection");

        free(line);
        return status;
    }
    if (first) {
        line->next = first->next;
        first->next = line;
    } else {
        link->state = line;
    }
    return WEFT_OK;
}

int switchboard_call(struct weft_link *link, const struct sockaddr *name, socklen_t length)
{
    const struct line *line = link->state;

    if (line) /* the peer called first */
        return line->greeted ? WEFT_DONE : WEFT_POSTED;

    const int fd = open_socket(link->port->state, name);

    if (fd < 0)
        return give_up(fd, WEFT_ERR_SYSTEM, "make a socket");
    if (connect(fd, name, length) != 0 && errno != EINPROGRESS)
        return give_up(fd, errno == ECONNREFUSED ? WEFT_ERR_UNREACHABLE : WEFT_ERR_LINK_DOWN,
                       "connect");

    const int status = add_line(link, fd, false);

    return status == WEFT_OK ? WEFT_POSTED : status;
}

void switchboard_hang_up(struct weft_link *link)
{
    const struct switchboard *board = link->port->state;

    for (struct line *line; (line = link->state); free(line)) {
        link->state = line->next;
        watch_close(&line->watch);
        if (board->rules->leave)
            board->rules->leave(line);
    }
}

/* ---- The port ---- */

static bool hear(struct caller *caller)
{
    struct greeter *greeter = &container_of(caller, struct guest, caller)->greeter;
    struct weft_port *port = caller->listener->events->port;
    struct weft_address address;

    greeter->fd = caller->watch.fd;

    const enum greeter_result result = greeter_answer(greeter, port, &address);

    if (result == GREETER_STRANGER)
        weft_port_drop(port);
    if (result != GREETER_PROVEN)
        return result == GREETER_PENDING;

    struct weft_link *link = weft_port_link(port, address.bytes, address.length);

    if (greeter_decide(greeter, port, link) && link)
        add_line(link, watch_release(&caller->watch), true);
    return false;
}

static int start_listening(struct switchboard *board, struct sockaddr *name, socklen_t length)
{
    const int fd = open_socket(board, name);

    if (fd < 0 || bind(fd, name, length) != 0 || getsockname(fd, name, &length) != 0)
        return give_up(fd, WEFT_ERR_SYSTEM, "listen");
    errno = listener_add(&board->listener, fd);
    return errno ? give_up(-1, WEFT_ERR_SYSTEM, "listen") : WEFT_OK;
}

int switchboard_open(struct weft_port *port, const struct switchboard_rules *rules,
                     struct sockaddr *name, socklen_t length)
{
    static const struct listener_rules callers = {sizeof(struct guest), hear,
                                                  .refuse = greeter_refuse};
    struct switchboard *board = port->state = calloc(1, rules->switchboard_size);

    if (!board)
        return weft_fail(WEFT_ERR_NO_MEMORY, "no memory for a port");
    board->rules = rules;

    int status = events_init(&board->events, port);

    listener_init(&board->listener, &board->events, &callers, WEFT_UNLIMITED);
    if (status == WEFT_OK)
        status = start_listening(board, name, length);
    if (status != WEFT_OK)
        switchboard_close(port);
    return status;
}

void switchboard_close(struct weft_port *port)
{
    struct switchboard *board = port->state;

    listener_clear(&board->listener);
    events_fini(&board->events);
    free(board);
}

int switchboard_poll(struct weft_port *port)
{
    return events_dispatch(&((struct switchboard *)port->state)->events);
}

void switchboard_service(struct weft_port *port)
{
    events_service(&((struct switchboard *)port->state)->events);
}
