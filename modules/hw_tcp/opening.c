/* From a socket's first byte to the verdict. With TLS, the listener sends a banner, the two shake
 * hands, and the greeting follows inside. */
#include "tcp.h"

#define BANNER_SIZE (sizeof(TLS_BANNER) - 1)

static struct tls *tls_of(struct greeter *greeter)
{
    return container_of(greeter, struct opening, greeter)->tls;
}

static ssize_t receive_inside(struct greeter *greeter, void *bytes, size_t length)
{
    return tls_receive(tls_of(greeter), &(struct iovec){bytes, length}, 1);
}

static ssize_t send_inside(struct greeter *greeter, const void *bytes, size_t length)
{
    return tls_send(tls_of(greeter), &(struct iovec){(void *)(uintptr_t)bytes, length}, 1);
}

static enum greeter_result secure(struct opening *opening, struct tcp_port *port,
                                  const struct weft_identity *listener, bool listening)
{
    struct greeter *greeter = &opening->greeter;

    if (!opening->tls)
        opening->tls = tls_open(port->host->tls, &port->pool, greeter->fd, listener, listening);
    enum greeter_result result = opening->tls ? tls_shake(opening->tls) : GREETER_ENDED;

    greeter->finding = result == GREETER_ENDED ? "closed during the TLS handshake"
                       : listening             ? "it does not speak TLS with this endpoint's key"
                                   : "the TLS handshake failed: another endpoint listens there, or "
                                     "the traffic is being altered";
    if (result == GREETER_PROVEN) {
        opening->secured = true;
        greeter->receive = receive_inside;
        greeter->send = send_inside;
    }
    return result;
}

enum greeter_result opening_call(struct opening *opening, const struct weft_link *link)
{
    struct tcp_port *port = link->port->state;
    enum greeter_result result = GREETER_PROVEN;

    if (port->host->tls && !opening->tls)
        result = greeter_expect(&opening->greeter, TLS_BANNER);
    if (port->host->tls && !opening->secured && result == GREETER_PROVEN)
        result = secure(opening, port, link->identity, false);
    return result == GREETER_PROVEN ? greeter_call(&opening->greeter, link) : result;
}

enum greeter_result opening_answer(struct opening *opening, struct weft_port *core,
                                   struct weft_address *caller)
{
    struct tcp_port *port = core->state;
    enum greeter_result result = GREETER_PROVEN;

    if (port->host->tls && !opening->tls)
        send(opening->greeter.fd, TLS_BANNER, BANNER_SIZE, MSG_NOSIGNAL);
    if (port->host->tls && !opening->secured)
        result = secure(opening, port, core->identity, true);
    return result == GREETER_PROVEN ? greeter_answer(&opening->greeter, core, caller) : result;
}

bool opening_answered(const struct opening *opening)
{
    return opening->tls || opening->greeter.spoke;
}
