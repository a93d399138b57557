/* The application interface, tested in the same words on every kind of hardware. */
#ifndef TESTS_SUITE_H
#define TESTS_SUITE_H

#include "harness.h"
#include <stdlib.h>
#include <string.h>
#include <weft/hardware.h>

/* A started operation: a context that no other has, for await(). */
typedef void *op_t;

op_t new_op(void);
/* Fills in the request's size and context, and waits out back-pressure. */
op_t start(struct node *node, struct weft_request request);
op_t start_send(struct node *node, weft_peer_t peer, const void *buffer, size_t length,
                uint64_t tag, uint32_t flags);
op_t start_recv(struct node *node, weft_peer_t peer, void *buffer, size_t length, uint64_t tag,
                uint32_t flags);
/* A write or read between one local buffer and one remote range. */
op_t start_access(const struct pair *pair, enum weft_kind kind, void *local,
                  struct weft_remote remote, uint32_t flags);

#define IOV(buffer, length) .iov = &(struct iovec){(void *)(buffer), (length)}, .iov_count = 1
#define REMOTE(range) .remote = (struct weft_remote[]){range}, .remote_count = 1

/* Pumps until a message with this tag waits at the node. */
void await_arrival(struct node *node, uint64_t tag);
/* One checked message from a to b, to show that the pair still works. */
void exchange(const struct pair *pair, size_t length);
void require_quiet(const struct pair *pair);

/* Zeroed memory that the node's peers may reach. */
struct window {
    uint8_t *bytes;
    struct weft_region *region;
    struct weft_remote whole;
};

#define READ_WRITE (WEFT_REMOTE_READABLE | WEFT_REMOTE_WRITABLE)

struct window window_open(struct node *node, size_t length, uint32_t access);
struct weft_remote window_part(const struct window *window, size_t offset, size_t length);
void window_close(struct window *window);

struct route {
    const char *name;
    enum weft_kind kind;
    uint32_t capabilities; /* that it needs of the hardware */
    size_t sizes[8];       /* odd lengths that it carries; 0 ends the list */
    size_t typical;
};

const struct route *route_named(const char *name);
/* The next route of this kind that the hardware under test supports, or NULL. */
const struct route *next_route(const struct route *previous, enum weft_kind kind);
#define each_route(route, kind)                                                                    \
    for (const struct route *(route) = NULL; ((route) = next_route(route, kind));)
#define each_size(length, route)                                                                   \
    for (size_t at_ = 0, length; ((length) = (route)->sizes[at_]); at_++)

bool hardware_has(uint32_t capabilities);
size_t hardware_mtu(void);

/* A node that prefers the route at every size it can carry, and two such past their handshake. */
struct node *node_on(const struct route *route, const char *const *extra);
struct pair pair_on(const struct route *route, const char *const *a_settings,
                    const char *const *b_settings);

#endif
