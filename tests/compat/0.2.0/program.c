/* Two processes pass a number back and forth, and each adds one to it.
 *
 *     cc ping_pong.c $(pkg-config --cflags --libs weft) -o ping_pong && ./ping_pong
 */
#include <err.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weft/weft.h>

static void check(int status)
{
    if (status < 0)
        errx(1, "%s", weft_last_error());
}

/* Weft calls this once for each operation that ends. */
static void on_completion(void *received, const struct weft_completion *done)
{
    if (done->kind != WEFT_RECV)
        return; /* an event: a lost peer fails the receive too */
    if (done->status != WEFT_OK)
        errx(1, "%s", done->error);
    ++*(int *)received;
}

int main(void)
{
    int line[2], received = 0, ball = 0;
    pid_t child = socketpair(AF_UNIX, SOCK_SEQPACKET, 0, line) == 0 ? fork() : -1;
    struct weft_ep_attr attr = {.size = sizeof(attr), .sink = on_completion, .sink_arg = &received};
    struct weft_context *context;
    struct weft_address address;
    struct weft_ep *ep;
    weft_peer_t peer;

    if (child < 0)
        err(1, "cannot start the second process");
    int me = child ? 0 : 1;

    close(line[1 - me]);
    check(weft_context_open(NULL, &context));
    check(weft_ep_open(context, &attr, &ep));

    /* Addresses travel by any means you like. Here it is a socket. */
    weft_ep_address(ep, &address);
    if (write(line[me], &address, sizeof(address)) <= 0 ||
        read(line[me], &address, sizeof(address)) <= 0)
        errx(1, "the other process has gone");
    check(weft_peer_insert(ep, &address, NULL, &peer));

    for (int turn = 0; turn < 2000; turn++) {
        if (turn % 2 == me) {
            ball++;
            check(weft_send(ep, peer, &ball, sizeof(ball), 0, 0, WEFT_INJECT, NULL));
        } else {
            check(weft_recv(ep, peer, &ball, sizeof(ball), 0, 0, 0, NULL));
            while (received <= turn / 2)
                check(weft_ep_wait(ep, -1));
        }
    }
    check(weft_ep_close(ep));
    check(weft_context_close(context));
    if (me == 0 && wait(NULL) == child)
        printf("the ball was hit %d times\n", ball);
    return 0;
}
