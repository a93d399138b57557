/* A Weft program that does as it is told, for messages only: see orders.h. It uses only 0.1.0's
 * interface, so that it runs on that library. Events are answered as errors. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>
#include <weft/weft.h>

#include "orders.h"

static struct weft_ep *ep;
static weft_peer_t peer;
static uint8_t *arena;

static void must(int status)
{
    if (status < 0)
        errx(EXIT_FAILURE, "%s", weft_last_error());
}

static void tell(const void *bytes, size_t length)
{
    if (send(PEER_SOCKET_FD, bytes, length, MSG_NOSIGNAL) != (ssize_t)length)
        _exit(EXIT_FAILURE);
}

static void answer(void *unused, const struct weft_completion *done)
{
    tell(&(struct answer){-done->status, .length = done->length,
                          .is_event = done->kind == WEFT_EVENT},
         sizeof(struct answer));
}

static void greet(void)
{
    struct greeting greeting = {.arena = (uintptr_t)arena};
    struct weft_address address;

    weft_ep_address(ep, &address);
    memcpy(greeting.address, address.bytes, RAW_ADDRESS_SIZE);
    snprintf(greeting.device, sizeof(greeting.device), "%s", getenv("WEFT_EFASIM_DEVICE"));
    tell(&greeting, sizeof(greeting));
}

static void obey(const struct order *order)
{
    struct weft_address address = {RAW_ADDRESS_SIZE};
    int status = WEFT_OK;

    memcpy(address.bytes, order->address, RAW_ADDRESS_SIZE);
    if (order->verb == INSERT)
        status = weft_peer_insert(ep, &address, NULL, &peer);
    else if (order->verb == REMOVE)
        status = weft_peer_remove(ep, peer);
    else if (order->verb == SEND)
        status = weft_send(ep, peer, arena + order->offset, order->length, 0, 0, 0, NULL);
    else if (order->verb == RECEIVE)
        status = weft_recv(ep, WEFT_ANY_PEER, arena + order->offset, order->length, 0, 0, 0, NULL);
    if (status || order->verb <= INSERT)
        tell(&(struct answer){.error = -status}, sizeof(struct answer));
}

int main(void)
{
    const char *settings[] = {"weft.hardware=hw_efa", "log.level=error", NULL};
    struct weft_context *context;
    struct order order;

    arena = mmap(NULL, ARENA_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, PEER_ARENA_FD, 0);
    if (arena == MAP_FAILED)
        err(EXIT_FAILURE, "the arena");
    must(weft_context_open(
        &(struct weft_context_attr){sizeof(struct weft_context_attr), .settings = settings},
        &context));
    must(weft_ep_open(context, &(struct weft_ep_attr){sizeof(struct weft_ep_attr), answer}, &ep));
    greet();
    for (ssize_t heard; (heard = recv(PEER_SOCKET_FD, &order, sizeof(order), MSG_DONTWAIT));)
        if (heard > 0)
            obey(&order);
        else
            must(weft_ep_wait(ep, 1));
    /* What an earlier release leaves behind is not under test. */
    _exit(EXIT_SUCCESS);
}
