/* An endpoint whose peer is a bare socket on loopback, which calls it or is called by it. The input
 * spoils the greeting, or is the stream behind a good one. The peer's locator is never the input's
 * to choose, so the endpoint dials only this file's listener. With TLS, the input also spoils the
 * banner, the key and the records. */
#include "../../modules/hw_tcp/stream.h"
#include "../../modules/hw_tcp/tls.h"
#include "tunnel.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#define PORT_OFFSET (WEFT_SECRET_SIZE + 2) /* past the locator's tag and length */
#define PATIENCE 50                        /* rounds of progress */

static int listener = -1, connection;
static struct sockaddr_in listening;
static bool has_tls, is_secured;
static bool is_harmed; /* then the greeting need not succeed */

static struct sockaddr_in loopback(void)
{
    return (struct sockaddr_in){AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
}

static void start_listening(void)
{
    socklen_t length = sizeof(listening);

    listening = loopback();
    listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    insist(!bind(listener, (struct sockaddr *)&listening, length) && !listen(listener, 64));
    insist(!getsockname(listener, (struct sockaddr *)&listening, &length));
}

/* A reset, so that no port is left waiting. */
static void hang_up(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    close(fd);
}

static void say(const void *bytes, size_t length)
{
    if (is_secured)
        tunnel_send(bytes, length);
    else
        send(connection, bytes, length, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static size_t take_arrived(void *bytes, size_t length)
{
    if (is_secured)
        return tunnel_receive(bytes, length);

    ssize_t got = recv(connection, bytes, length, MSG_DONTWAIT);

    insist(!has_tls || got <= 0 ||
           !memmem(bytes, (size_t)got, GREETING_MAGIC, strlen(GREETING_MAGIC)));
    return got > 0 ? (size_t)got : 0;
}

static bool hear(struct scene *scene, void *bytes, size_t length)
{
    for (size_t i = 0, got = 0; i < PATIENCE; i++) {
        got += take_arrived((uint8_t *)bytes + got, length - got);
        if (got == length)
            return true;
        scene_progress(scene, 1);
    }
    return false;
}

/* ---- The greeting ---- */

static struct weft_identity identity_of(const struct weft_address *address)
{
    struct weft_identity identity = {0};
    uint64_t name[] = {weft_secret_hash(address->bytes, "name0", 5),
                       weft_secret_hash(address->bytes, "name1", 5)};

    memcpy(identity.secret, address->bytes, WEFT_SECRET_SIZE);
    memcpy(identity.name, name, sizeof(name));
    return identity;
}

static void say_spoiled(const void *message, size_t length, struct input *input, bool spoiled)
{
    uint8_t bytes[sizeof(struct greeting)];

    memcpy(bytes, message, length);
    if (spoiled) {
        for (int count = take_byte(input) % 8; count > 0; count--) {
            size_t at = take_byte(input) % length;

            bytes[at] ^= take_byte(input);
        }
        length -= take_byte(input) % length;
    }
    say(bytes, length);
}

/* A peer that skips the handshake, or fails it, goes on in the clear. */
static void secure(struct scene *scene, struct input *input, struct weft_identity key, bool listens)
{
    enum {
        WRONG_KEY = 5,
        NO_HANDSHAKE,
        OTHER_BANNER
    } how = take_byte(input) % 8;
    char banner[sizeof(TLS_BANNER) - 1];

    is_harmed = tunnel_plan(input) || how >= WRONG_KEY;
    if (!listens && hear(scene, banner, sizeof(banner)))
        insist(memcmp(banner, TLS_BANNER, sizeof(banner)) == 0);
    if (listens && how == NO_HANDSHAKE && take_byte(input) % 2)
        greeter_refuse(connection);
    else if (listens || how == OTHER_BANNER)
        say_spoiled(TLS_BANNER, sizeof(banner), input, how == OTHER_BANNER);
    key.secret[0] ^= how == WRONG_KEY;
    is_secured = how != NO_HANDSHAKE && tunnel_open(scene, connection, &key, listens);
    insist(!is_secured || how != WRONG_KEY);
}

static void call(struct scene *scene, struct input *input, unsigned spoiled)
{
    struct weft_identity callee = identity_of(&scene->actors[0].address);
    struct weft_address self = scene->actors[1].address;
    struct sockaddr_in where = loopback();
    struct greeting greeting;

    memcpy(&where.sin_port, scene->actors[0].address.bytes + PORT_OFFSET, 2);
    connection = socket(AF_INET, SOCK_STREAM, 0);
    insist(!TEMP_FAILURE_RETRY(connect(connection, (struct sockaddr *)&where, sizeof(where))));
    setsockopt(connection, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (has_tls)
        secure(scene, input, callee, false);
    if (!hear(scene, &greeting.challenge, sizeof(greeting.challenge)))
        return;
    if (spoiled == 2)
        self.length = take_byte(input) % (WEFT_MAX_ADDRESS + 1);
    insist(introduction_write(&greeting, &callee, &self));
    say_spoiled(&greeting.introduction, sizeof(greeting.introduction), input, spoiled == 1);
    if (hear(scene, &greeting.verdict, sizeof(greeting.verdict)) && !spoiled && !is_harmed)
        insist(verdict_genuine(&greeting, &callee) && greeting.verdict.welcome);
}

static void be_called(struct scene *scene, struct input *input, unsigned spoiled)
{
    struct weft_identity self = identity_of(&scene->actors[1].address);
    struct greeting greeting;

    insist(!weft_send(scene->actors[0].ep, scene->actors[0].peer, "", 0, 0, 0, WEFT_INJECT, NULL));
    for (int i = 0; i < PATIENCE && (connection = accept(listener, NULL, NULL)) < 0; i++)
        scene_progress(scene, 1);
    setsockopt(connection, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (has_tls)
        secure(scene, input, self, true);
    insist(challenge_write(&greeting, &self));
    say_spoiled(&greeting.challenge, sizeof(greeting.challenge), input, spoiled == 1);
    if (!hear(scene, &greeting.introduction, sizeof(greeting.introduction)))
        return;
    verdict_write(&greeting, &self, spoiled != 2 || take_byte(input) % 2);
    say_spoiled(&greeting.verdict, sizeof(greeting.verdict), input, spoiled == 2);
}

/* ---- The stream ---- */

static void say_request(const struct actor *victim, struct input *input, uint8_t style)
{
    struct request_frame request = {{FRAME_READ + style % 3}, .remote.key = victim->key};

    request.frame.value = take_byte(input);
    request.remote.address = (uintptr_t)victim->memory + take_byte(input);
    request.remote.length = take_number(input, style & 4 ? 8 : 2);
    for (int count = style & 8 ? TRANSFER_WINDOW + 1 : 1; count > 0; count--)
        say(&request, sizeof(request));
}

static void mischief(struct scene *scene, struct input *input)
{
    static uint8_t zeros[1 << 16], ignored[1 << 16];
    uint8_t step = take_byte(input), packet[MAX_FORGERY];
    struct frame frame = {FRAME_PACKET};
    struct input raw;

    switch (step % 8) {
    case 0:
        raw = take_bytes(input, 1 + (step >> 3));
        say(raw.bytes, raw.left);
        break;
    case 1:
        say(zeros, take_number(input, 2));
        break;
    case 2:
        say_request(&scene->actors[0], input, step >> 4);
        break;
    case 3:
        frame = (struct frame){step & 8 ? FRAME_BYTES : FRAME_DONE, step >> 7};
        say(&frame, sizeof(frame));
        break;
    case 4:
        if (step >> 3)
            take_arrived(ignored, sizeof(ignored));
        else
            shutdown(connection, SHUT_WR);
        break;
    default:
        frame.value = (uint32_t)forge_packet(&scene->actors[0], input, packet);
        say(&frame, sizeof(frame));
        say(packet, frame.value);
    }
}

static void play(struct input input)
{
    static struct weft_context *context;
    struct scene scene = {.mischief = mischief};
    struct weft_address *self = &scene.actors[1].address;
    uint8_t style = take_byte(&input);

    clock_step_ns = 200000;
    if (!context) {
        context = context_with(
            (const char *[]){"weft.hardware=hw_tcp", "hw_tcp.interface=127.0.0.1", "hw_tcp.mtu=1K",
                             "wait.mode=spin", "hw_tcp.send_buffer=4K",
                             "route.medium.hw_tcp.max_size=3K", "route.longread.hw_tcp.min_size=6K",
                             has_tls ? "hw_tcp.tls=yes" : "hw_tcp.tls=no", SMALL_ROUTES, NULL});
        start_listening();
    }
    actor_open(&scene.actors[0], context);
    scene.actors[1] = (struct actor){.address = scene.actors[0].address, .key = 1};
    memset(self->bytes, style, WEFT_SECRET_SIZE);
    memcpy(self->bytes + PORT_OFFSET, &listening.sin_port, 2);
    scene_introduce(&scene);
    (style & 1 ? be_called : call)(&scene, &input, style >> 6 == 3 ? 0 : style >> 6);
    scene_play(&scene, input);
    hang_up(connection);
    tunnel_close();
    is_secured = false;
    clock_step_ns = 200000000;
    scene_close(&scene);
    for (int fd; (fd = accept(listener, NULL, NULL)) >= 0;)
        hang_up(fd);
}

void fuzz_tcp(struct input input)
{
    play(input);
}

void fuzz_tls(struct input input)
{
    has_tls = true;
    play(input);
}
