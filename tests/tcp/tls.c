/* hw_tcp.tls, seen from a relay on loopback that records what passes and can change it. */
#include "../../modules/hw_tcp/tls.h"
#include "raw.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <unistd.h>

SUITE(tls);

#define TLS "hw_tcp.tls=yes"
#define WIRE_SIZE (4 * MIB)

enum direction {
    TO_LISTENER,
    TO_CALLER
};

struct relay {
    struct pair pair;
    pthread_t thread;
    int listener;
    uint8_t *wire[2];
    atomic_size_t length[2];
    atomic_size_t spoil_at[2]; /* the byte to change, counted over all connections */
};

static bool pass_on(struct relay *relay, enum direction direction, int from, int to)
{
    size_t at = relay->length[direction], spoil_at = relay->spoil_at[direction];
    uint8_t *bytes = relay->wire[direction] + at;
    ssize_t got = recv(from, bytes, WIRE_SIZE - at, MSG_DONTWAIT);

    if (got <= 0)
        return false;
    if (spoil_at - at < (size_t)got)
        bytes[spoil_at - at] ^= 0x10;
    relay->length[direction] += (size_t)got;
    return send(to, bytes, (size_t)got, MSG_NOSIGNAL) == got;
}

static void *run_relay(void *arg)
{
    struct relay *relay = arg;
    int caller;

    while (poll(&(struct pollfd){relay->listener, POLLIN}, 1, -1) &&
           (caller = accept(relay->listener, NULL, NULL)) >= 0) {
        int callee = raw_connect(&relay->pair.b->address);
        struct pollfd ends[] = {{caller, POLLIN}, {callee, POLLIN}, {relay->listener}};

        while (poll(ends, COUNT(ends), -1) && !ends[2].revents &&
               (!ends[0].revents || pass_on(relay, TO_LISTENER, caller, callee)) &&
               (!ends[1].revents || pass_on(relay, TO_CALLER, callee, caller)))
            continue;
        close(caller);
        close(callee);
    }
    return NULL;
}

/* a calls b through the relay. b has no handle for a, and so no reason to call it. */
static struct relay *relay_open(const char *const *settings)
{
    struct relay *relay = test_alloc(sizeof(*relay));
    uint16_t port;

    relay->pair = (struct pair){node_open(settings), node_open(settings), .to_a = WEFT_ANY_PEER};
    relay->listener = raw_listen(&port);
    for (int i = 0; i < 2; i++) {
        relay->wire[i] = test_alloc(WIRE_SIZE);
        relay->spoil_at[i] = WIRE_SIZE;
    }
    struct weft_address detour = relay->pair.b->address;
    set_port(&detour, port);
    require_ok(weft_peer_insert(relay->pair.a->ep, &detour, NULL, &relay->pair.to_b));
    require(pthread_create(&relay->thread, NULL, run_relay, relay) == 0);
    return relay;
}

static void relay_close(struct relay *relay)
{
    shutdown(relay->listener, SHUT_RDWR);
    pair_close(&relay->pair);
    pthread_join(relay->thread, NULL);
    close(relay->listener);
}

static bool wire_shows(const struct relay *relay, const void *bytes, size_t length)
{
    return memmem(relay->wire[0], relay->length[0], bytes, length) ||
           memmem(relay->wire[1], relay->length[1], bytes, length);
}

/* Without TLS the same search finds them, so it can tell. */
TEST(tls, a_recorded_wire_shows_no_message_name_or_greeting)
{
    static const char message[] = "the sum of all gradients";

    for (int secure = 0; secure < 2; secure++) {
        test_case("tls = %d", secure);
        struct relay *relay = relay_open(secure ? SETTINGS(TLS) : NULL);
        const struct pair *pair = &relay->pair;
        uint64_t name = weft_secret_hash(pair->b->address.bytes, "name0", 5);
        char got[sizeof(message)];

        start_send(pair->a, pair->to_b, message, sizeof(message), 0, 0);
        await_ok(pair->b, start_recv(pair->b, WEFT_ANY_PEER, got, sizeof(got), 0, 0));
        require(strcmp(got, message) == 0);
        require_eq(wire_shows(relay, message, sizeof(message)), !secure);
        require_eq(wire_shows(relay, &name, sizeof(name)), !secure);
        require_eq(wire_shows(relay, GREETING_MAGIC, 8), !secure);
        require(!wire_shows(relay, pair->a->address.bytes, 8));
        require(!wire_shows(relay, pair->b->address.bytes, 8));
        relay_close(relay);
    }
}

/* The body of an extension of the ServerHello (RFC 8446, 4.1.3), or NULL. */
static const uint8_t *hello_extension(const uint8_t *record, unsigned type)
{
    const uint8_t *session_id = record + 5 + 4 + 2 + 32;
    const uint8_t *at = session_id + 1 + *session_id + 2 + 1 + 2;

    for (const uint8_t *end = at + (at[-2] << 8 | at[-1]); at < end; at += 4 + (at[2] << 8 | at[3]))
        if ((unsigned)(at[0] << 8 | at[1]) == type)
            return at + 4;
    return NULL;
}

TEST(tls, the_handshake_is_tls_1_3_with_a_shared_key_and_a_key_exchange)
{
    enum {
        PRE_SHARED_KEY = 41,
        SUPPORTED_VERSIONS = 43,
        KEY_SHARE = 51
    };
    struct relay *relay = relay_open(SETTINGS(TLS));
    const uint8_t *hello = relay->wire[TO_CALLER] + strlen(TLS_BANNER);

    exchange(&relay->pair, 8);
    require(hello_extension(hello, PRE_SHARED_KEY) && hello_extension(hello, KEY_SHARE));
    require(memcmp(hello_extension(hello, SUPPORTED_VERSIONS), "\x03\x04", 2) == 0);
    relay_close(relay);
}

TEST(tls, an_altered_message_is_never_delivered)
{
    static const size_t offsets[] = {0, 2, 5, 300, 20000};
    enum {
        LENGTH = 30000
    };

    for (size_t i = 0; i < COUNT(offsets); i++) {
        test_case("byte %zu", offsets[i]);
        struct relay *relay = relay_open(SETTINGS(TLS));
        const struct pair *pair = &relay->pair;
        void *got = test_alloc(LENGTH);

        exchange(pair, 8);
        settle();
        relay->spoil_at[TO_LISTENER] = relay->length[TO_LISTENER] + offsets[i];
        start_recv(pair->b, WEFT_ANY_PEER, got, LENGTH, 0, 0);
        op_t send =
            start_send(pair->a, pair->to_b, pattern_alloc(LENGTH, i), LENGTH, 0, WEFT_DELIVERY);
        require(await(pair->a, send).status == WEFT_OK ? pattern_mismatch(got, LENGTH, i) == LENGTH
                                                       : all_zero(got, LENGTH));
        require_eq(weft_ep_stats(pair->b->ep)->dropped_packets, 1);
        relay_close(relay);
    }
}

TEST(tls, an_altered_handshake_is_made_again)
{
    for (int direction = 0; direction < 2; direction++) {
        struct relay *relay = relay_open(SETTINGS(TLS));

        relay->spoil_at[direction] = 30; /* in the hello's random bytes */
        exchange(&relay->pair, 1000);
        require(memmem(relay->wire[TO_CALLER] + 1, WIRE_SIZE - 1, TLS_BANNER, 8));
        relay_close(relay);
    }
}

TEST(tls, peers_that_disagree_say_so_and_send_nothing)
{
    struct pair pair = pair_open(SETTINGS(TLS), NULL);
    op_t from_a = start_send(pair.a, pair.to_b, "x", 1, 0, 0);
    op_t from_b = start_send(pair.b, pair.to_a, "x", 1, 0, 0);

    require_text(await_status(pair.a, from_a, WEFT_ERR_UNREACHABLE).error,
                 "this endpoint uses TLS and the peer does not");
    require_text(await_status(pair.b, from_b, WEFT_ERR_UNREACHABLE).error,
                 "the peer uses TLS and this endpoint does not");
}

TEST(tls, neither_side_falls_back_when_offered_the_plain_greeting)
{
    struct node *node = node_open(SETTINGS(TLS)), *other = node_open(SETTINGS(TLS));
    struct weft_identity identity = secret_of(&node->address);
    struct greeting greeting = {0};
    int fd = raw_connect(&node->address);

    require(introduction_write(&greeting, &identity, &other->address));
    raw_send(fd, &greeting.introduction, sizeof(greeting.introduction));
    raw_await_end(fd);
    require_eq(weft_ep_stats(node->ep)->peers, 0);

    uint16_t port;
    int listener = raw_listen(&port);
    set_port(&node->address, port);
    op_t send = start_send(other, node_connect(other, node), "x", 1, 0, 0);
    fd = raw_accept(listener);
    close(listener);
    require(challenge_write(&greeting, &identity));
    raw_send(fd, &greeting.challenge, sizeof(greeting.challenge));
    require_eq(raw_await_end(fd), 0);
    await_status(other, send, WEFT_ERR_UNREACHABLE);
}

TEST(tls, a_wrong_secret_fails_the_handshake)
{
    struct node *a = node_open(SETTINGS(TLS)), *b = node_open(SETTINGS(TLS));

    b->address.bytes[0] ^= 1;
    op_t send = start_send(a, node_connect(a, b), "x", 1, 0, 0);
    require_text(await_status(a, send, WEFT_ERR_UNREACHABLE).error, "TLS handshake failed");
    require_eq(weft_ep_stats(b->ep)->peers, 0);
}

/* Small buffers make the kernel take records in parts. */
TEST(tls, every_route_works_through_full_sockets)
{
    const char *const *settings = SETTINGS(TLS, "hw_tcp.send_buffer=100K");

    for (enum weft_kind kind = WEFT_SEND; kind <= WEFT_READ; kind++) {
        each_route (route, kind) {
            struct pair pair = pair_on(route, settings, settings);
            each_size (length, route) {
                test_case("%s, %zu bytes", route->name, length);
                if (kind == WEFT_SEND) {
                    exchange(&pair, length);
                    continue;
                }
                struct window window = window_open(pair.b, length, READ_WRITE);
                void *local = test_alloc(length);
                pattern_fill(kind == WEFT_WRITE ? local : window.bytes, length, length);
                await_ok(pair.a, start_access(&pair, kind, local, window.whole, WEFT_DELIVERY));
                require_pattern(kind == WEFT_WRITE ? window.bytes : local, length, length);
                window_close(&window);
            }
            pair_close(&pair);
        }
    }
}

/* More than one batch of reads, so that some is left inside OpenSSL, where epoll cannot see it. */
TEST(tls, a_sleeping_receiver_gets_the_end_of_a_long_burst)
{
    enum {
        LENGTH = 9000
    };
    struct pair pair = pair_open(SETTINGS(TLS), SETTINGS(TLS, "wait.mode=sleep"));
    void *bytes = test_alloc(LENGTH);

    pair_greet(&pair);
    for (size_t count = 1; count < 40; count++) {
        test_case("%zu messages", count);
        for (size_t i = 0; i < count; i++)
            start_recv(pair.b, WEFT_ANY_PEER, bytes, LENGTH, 0, 0);
        for (size_t i = 0; i < count; i++)
            start_send(pair.a, pair.to_b, bytes, LENGTH, 0, 0);
        size_t wanted = pair.b->completion_count + count;
        for (uint64_t end = now_ms() + PATIENCE_MS; pair.b->completion_count < wanted;) {
            require(now_ms() < end);
            weft_ep_progress(pair.a->ep);
            weft_ep_arm(pair.b->ep);
            weft_ep_progress(pair.b->ep);
        }
    }
}
