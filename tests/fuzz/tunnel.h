/* The TLS of a peer that a target plays. Its records pass through the input's hands on their way to
 * the socket. There is one at a time. */
#ifndef FUZZ_TUNNEL_H
#define FUZZ_TUNNEL_H

#include "scene.h"

#include <weft/hardware.h>

/* Chooses what will happen to the stream. Returns whether that is more than being cut in pieces. */
bool tunnel_plan(struct input *input);

/* Returns whether the handshake completed. The banner is the caller's business. */
bool tunnel_open(struct scene *scene, int socket, const struct weft_identity *listener,
                 bool listening);
void tunnel_close(void);

void tunnel_send(const void *bytes, size_t length);

/* Up to `length` bytes of what has come. */
size_t tunnel_receive(void *bytes, size_t length);

#endif
