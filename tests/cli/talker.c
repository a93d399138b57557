/* Sends three messages of 8 bytes and one of 1 MiB between two endpoints, prints its process id,
 * and keeps them open until its input ends. With an argument, it first leaves more that cannot end.
 */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <weft/stats.h>
#include <weft/weft.h>

static void check(int status, const char *error)
{
    if (status < 0) {
        fprintf(stderr, "talker: %s\n", error);
        exit(1);
    }
}

static void count(void *pending, const struct weft_completion *completion)
{
    if (completion->context)
        return;
    check(completion->status, completion->error);
    --*(int *)pending;
}

/* The long send comes last, behind far more receives than one refresh of the counters looks at. */
static void get_stuck(struct weft_ep *from, weft_peer_t peer, struct weft_ep *to)
{
    static char buffer[1 << 20];

    for (int i = 0; i < 3000; i++)
        check(weft_recv(from, WEFT_ANY_PEER, buffer, 16, 0x70, 0xf, WEFT_TAGGED, buffer),
              weft_last_error());
    check(weft_send(from, peer, buffer, sizeof(buffer), 9, 0, WEFT_TAGGED, buffer),
          weft_last_error());
    for (int i = 0; i < 20 || !weft_ep_stats(to)->waiting_messages; i++) {
        weft_ep_progress(from);
        weft_ep_progress(to);
        weft_ep_stats(from);
    }
}

int main(int argc, char **argv)
{
    static char sent[1 << 20], received[sizeof(sent)];
    int pending = 0;
    struct weft_ep_attr attr = {sizeof(attr), count, &pending};
    struct weft_context *context;
    struct weft_ep *from, *to;
    struct weft_address address;
    weft_peer_t peer;

    alarm(120);
    check(weft_context_open(NULL, &context), weft_last_error());
    check(weft_ep_open(context, &attr, &from), weft_last_error());
    check(weft_ep_open(context, &attr, &to), weft_last_error());
    weft_ep_address(to, &address);
    check(weft_peer_insert(from, &address, NULL, &peer), weft_last_error());
    for (int i = 0; i < 4; i++) {
        size_t length = i < 3 ? 8 : sizeof(sent);

        pending = 2;
        check(weft_recv(to, WEFT_ANY_PEER, received, length, 0, 0, 0, NULL), weft_last_error());
        check(weft_send(from, peer, sent, length, 0, 0, 0, NULL), weft_last_error());
        while (pending) {
            weft_ep_progress(from);
            weft_ep_progress(to);
        }
    }
    if (argc > 1)
        get_stuck(from, peer, to);
    while (weft_ep_arm(from) != WEFT_OK || weft_ep_arm(to) != WEFT_OK) {
        weft_ep_progress(from);
        weft_ep_progress(to);
    }
    printf("%d\n", getpid());
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    weft_ep_close(from);
    weft_ep_close(to);
    return weft_context_close(context) != WEFT_OK;
}
