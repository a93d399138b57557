/* Copies a file of any size to another process, on this host or another.
 *
 *     send_file receive COPY           prints an address, and waits
 *     send_file send ADDRESS FILE
 *
 * The file goes as a series of messages. They match in the order they were sent, so they need no
 * numbers, and an empty one marks the end. Weft picks the hardware and the protocol. */
#include <err.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <weft/weft.h>

#define PIECES 4 /* under way at once, so that the disk and the network overlap */

/* An operation's context points at its piece. */
static struct piece {
    bool busy;
    size_t length;
    weft_peer_t peer;
    char bytes[1 << 20];
} pieces[PIECES];

static void check(int status)
{
    if (status < 0)
        errx(1, "%s", weft_last_error());
}

static void on_completion(void *unused, const struct weft_completion *done)
{
    struct piece *piece = done->context;

    if (!piece) /* an event: any operation that it concerns fails too */
        return;
    if (done->status != WEFT_OK)
        errx(1, "%s", done->error);
    piece->busy = false;
    piece->length = done->length;
    piece->peer = done->peer;
}

static struct piece *await(struct weft_ep *ep, struct piece *piece)
{
    while (piece->busy)
        check(weft_ep_wait(ep, -1));
    return piece;
}

static void send_piece(struct weft_ep *ep, weft_peer_t peer, struct piece *piece, size_t length)
{
    piece->busy = true;
    check(weft_send(ep, peer, piece->bytes, length, 0, 0, 0, piece));
}

static void receive_piece(struct weft_ep *ep, weft_peer_t peer, struct piece *piece)
{
    piece->busy = true;
    check(weft_recv(ep, peer, piece->bytes, sizeof(piece->bytes), 0, 0, 0, piece));
    await(ep, piece);
}

static void send_file(struct weft_ep *ep, const char *address_text, const char *path)
{
    FILE *file = fopen(path, "rb");
    struct weft_address address;
    weft_peer_t peer;
    size_t length, turn = 0;

    if (!file)
        err(1, "%s", path);
    check(weft_address_parse(address_text, &address));
    check(weft_peer_insert(ep, &address, NULL, &peer));
    do {
        struct piece *piece = await(ep, &pieces[turn++ % PIECES]);

        length = fread(piece->bytes, 1, sizeof(piece->bytes), file);
        if (ferror(file))
            err(1, "%s", path);
        send_piece(ep, peer, piece, length);
    } while (length);
    fclose(file);

    for (size_t i = 0; i < PIECES; i++)
        await(ep, &pieces[i]);
    receive_piece(ep, peer, pieces); /* the receiver says that the copy is safe */
}

static void receive_file(struct weft_ep *ep, const char *path)
{
    FILE *file = fopen(path, "wb");
    char text[WEFT_MAX_ADDRESS_TEXT];
    struct weft_address address;
    struct piece *piece = pieces;

    if (!file)
        err(1, "%s", path);
    weft_ep_address(ep, &address);
    weft_address_format(&address, text);
    puts(text);
    fflush(stdout);

    /* Naming the sender, once it is known, turns its death into an error instead of a wait. */
    receive_piece(ep, WEFT_ANY_PEER, piece);
    while (piece->length) {
        if (fwrite(piece->bytes, piece->length, 1, file) != 1)
            err(1, "%s", path);
        receive_piece(ep, piece->peer, piece);
    }
    if (fclose(file) != 0)
        err(1, "%s", path);
    send_piece(ep, piece->peer, piece, 0);
    await(ep, piece);
}

int main(int argc, char **argv)
{
    bool sending = argc == 4 && strcmp(argv[1], "send") == 0;
    struct weft_ep_attr attr = {.size = sizeof(attr), .sink = on_completion};
    struct weft_context *context;
    struct weft_ep *ep;

    if (!sending && (argc != 3 || strcmp(argv[1], "receive") != 0))
        errx(2, "usage: send_file receive COPY, then send_file send ADDRESS FILE");
    check(weft_context_open(NULL, &context));
    check(weft_ep_open(context, &attr, &ep));
    if (sending)
        send_file(ep, argv[2], argv[3]);
    else
        receive_file(ep, argv[2]);
    check(weft_ep_close(ep));
    check(weft_context_close(context));
    return 0;
}
