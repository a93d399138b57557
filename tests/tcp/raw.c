#include "raw.h"

#include <errno.h>
#include <netinet/in.h>
#include <unistd.h>

#define PORT_OFFSET (WEFT_SECRET_SIZE + 2) /* past the locator's tag and length */

uint16_t port_of(const struct weft_address *address)
{
    return (uint16_t)(address->bytes[PORT_OFFSET] << 8 | address->bytes[PORT_OFFSET + 1]);
}

void set_port(struct weft_address *address, uint16_t port)
{
    address->bytes[PORT_OFFSET] = (uint8_t)(port >> 8);
    address->bytes[PORT_OFFSET + 1] = (uint8_t)port;
}

struct weft_identity secret_of(const struct weft_address *address)
{
    struct weft_identity identity = {0};
    memcpy(identity.secret, address->bytes, WEFT_SECRET_SIZE);
    return identity;
}

static struct sockaddr_in loopback(uint16_t port)
{
    return (struct sockaddr_in){AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
}

int raw_connect(const struct weft_address *address)
{
    struct sockaddr_in where = loopback(port_of(address));
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    require(connect(fd, (struct sockaddr *)&where, sizeof(where)) == 0, "%s", strerror(errno));
    return fd;
}

int raw_listen(uint16_t *port)
{
    struct sockaddr_in where = loopback(0);
    socklen_t length = sizeof(where);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    require(bind(fd, (struct sockaddr *)&where, length) == 0 && listen(fd, 8) == 0);
    require(getsockname(fd, (struct sockaddr *)&where, &length) == 0);
    *port = ntohs(where.sin_port);
    return fd;
}

int raw_accept(int listener)
{
    int fd;
    pump_until((fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC)) >= 0);
    return fd;
}

void raw_send(int fd, const void *bytes, size_t length)
{
    require(send(fd, bytes, length, MSG_NOSIGNAL) == (ssize_t)length);
}

void raw_receive(int fd, void *bytes, size_t length)
{
    pump_until(recv(fd, bytes, length, MSG_DONTWAIT | MSG_PEEK) == (ssize_t)length);
    require(recv(fd, bytes, length, 0) == (ssize_t)length);
}

static bool drain(int fd, size_t *count)
{
    char bytes[4096];
    ssize_t got;

    while ((got = recv(fd, bytes, sizeof(bytes), MSG_DONTWAIT)) > 0)
        *count += (size_t)got;
    return got == 0 || errno != EAGAIN;
}

bool raw_ended(int fd)
{
    return drain(fd, &(size_t){0});
}

size_t raw_await_end(int fd)
{
    size_t count = 0;
    pump_until(drain(fd, &count));
    close(fd);
    return count;
}

int raw_greet(const struct node *node, const struct weft_address *self)
{
    struct weft_identity listener = secret_of(&node->address);
    struct greeting greeting;
    int fd = raw_connect(&node->address);

    raw_receive(fd, &greeting.challenge, sizeof(greeting.challenge));
    require(introduction_write(&greeting, &listener, self));
    raw_send(fd, &greeting.introduction, sizeof(greeting.introduction));
    raw_receive(fd, &greeting.verdict, sizeof(greeting.verdict));
    require(verdict_genuine(&greeting, &listener) && greeting.verdict.welcome);
    return fd;
}
