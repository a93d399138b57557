#include "tunnel.h"

#include "../../modules/hw_tcp/tls.h"

#include <sys/socket.h>
#include <unistd.h>

#define PATIENCE 50 /* rounds of progress */

enum harm {
    FLIP,   /* one byte */
    INSERT, /* bytes of the input */
    SKIP,   /* so many bytes */
    END,
    NO_HARM,
};

static struct tunnel {
    enum harm harm;
    uint64_t harm_at, pause_at, sent; /* places in the stream */
    uint8_t amount;
    struct input inserted;

    struct scene *scene;
    struct tls *tls;
    struct pool pool;
    int socket, inner, outer; /* the TLS has `inner`, and its records come out of `outer` */
} tunnel;

bool tunnel_plan(struct input *input)
{
    uint8_t style = take_byte(input);

    tunnel = (struct tunnel){.harm = style % 8 < NO_HARM ? NO_HARM : style % NO_HARM};
    tunnel.pause_at = style & 8 ? take_number(input, 2) % 1024 : UINT64_MAX;
    if (tunnel.harm == NO_HARM)
        return false;
    tunnel.harm_at = take_number(input, 2) % 1024;
    tunnel.amount = take_byte(input);
    if (tunnel.harm == INSERT)
        tunnel.inserted = take_bytes(input, tunnel.amount);
    return true;
}

static void put(const uint8_t *bytes, size_t length)
{
    send(tunnel.socket, bytes, length, MSG_NOSIGNAL | MSG_DONTWAIT);
}

/* How much of what is sent next comes before that place. */
static size_t before(uint64_t place, size_t length)
{
    return place > tunnel.sent && place - tunnel.sent < length ? place - tunnel.sent : length;
}

static void send_records(uint8_t *bytes, size_t length)
{
    for (size_t part; length; bytes += part, length -= part, tunnel.sent += part) {
        bool is_due = tunnel.sent == tunnel.harm_at;

        part = before(tunnel.harm_at + tunnel.amount,
                      before(tunnel.harm_at, before(tunnel.pause_at, length)));
        if (tunnel.sent == tunnel.pause_at)
            scene_progress(tunnel.scene, 4);
        if (is_due && tunnel.harm == FLIP)
            *bytes ^= tunnel.amount;
        else if (is_due && tunnel.harm == INSERT)
            put(tunnel.inserted.bytes, tunnel.inserted.left);
        else if (is_due && tunnel.harm == END)
            shutdown(tunnel.socket, SHUT_WR);
        if (tunnel.harm != SKIP || tunnel.sent - tunnel.harm_at >= tunnel.amount)
            put(bytes, part);
    }
}

static void relay(void)
{
    static uint8_t bytes[1 << 16];
    ssize_t length;

    while ((length = recv(tunnel.outer, bytes, sizeof(bytes), 0)) > 0)
        send_records(bytes, (size_t)length);
    length = recv(tunnel.socket, bytes, sizeof(bytes), MSG_DONTWAIT);
    if (length > 0) {
        insist(!memmem(bytes, (size_t)length, GREETING_MAGIC, strlen(GREETING_MAGIC)));
        send(tunnel.outer, bytes, (size_t)length, MSG_NOSIGNAL);
    }
}

bool tunnel_open(struct scene *scene, int socket, const struct weft_identity *listener,
                 bool listening)
{
    static struct tls_context *context;
    enum greeter_result result = GREETER_PENDING;
    int ends[2];

    insist(context || !tls_context_open(&context));
    insist(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends));
    tunnel.scene = scene;
    tunnel.socket = socket;
    tunnel.inner = ends[0];
    tunnel.outer = ends[1];
    tunnel.tls = tls_open(context, &tunnel.pool, tunnel.inner, listener, listening);
    insist(tunnel.tls);
    for (int i = 0; i < PATIENCE && result == GREETER_PENDING; i++) {
        scene_progress(scene, 1);
        relay();
        result = tls_shake(tunnel.tls);
        relay();
    }
    return result == GREETER_PROVEN;
}

void tunnel_close(void)
{
    if (!tunnel.tls)
        return;
    tls_close(tunnel.tls);
    pool_fini(&tunnel.pool);
    close(tunnel.inner);
    close(tunnel.outer);
    tunnel.tls = NULL;
}

void tunnel_send(const void *bytes, size_t length)
{
    if (length)
        tls_send(tunnel.tls, &(struct iovec){(void *)bytes, length}, 1);
    relay();
}

size_t tunnel_receive(void *bytes, size_t length)
{
    relay();

    ssize_t got = tls_receive(tunnel.tls, &(struct iovec){bytes, length}, 1);

    return got > 0 ? (size_t)got : 0;
}
