/* Bare sockets on loopback, to play the part of a stranger or of a faulty peer. Every function
 * keeps the nodes going while it waits. */
#ifndef TESTS_RAW_H
#define TESTS_RAW_H

#include "../suite/suite.h"
#include <weft/kit/greeting.h>

/* In the address of an endpoint with only hw_tcp. */
uint16_t port_of(const struct weft_address *address);
void set_port(struct weft_address *address, uint16_t port);
struct weft_identity secret_of(const struct weft_address *address);

int raw_connect(const struct weft_address *address);
int raw_listen(uint16_t *port);
int raw_accept(int listener);
void raw_send(int fd, const void *bytes, size_t length);
void raw_receive(int fd, void *bytes, size_t length);
/* Drops what has arrived, and says whether the other end has closed. */
bool raw_ended(int fd);
/* Waits for the other end to close, then closes. Returns how many bytes came before that. */
size_t raw_await_end(int fd);

/* Connects to the node and greets it, in the name of `self`. */
int raw_greet(const struct node *node, const struct weft_address *self);

#endif
