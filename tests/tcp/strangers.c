/* Only those who hold the address get in, and bad input costs only its own connection. */
#include "../../modules/hw_tcp/stream.h"
#include "raw.h"

#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

SUITE(strangers);

static uint64_t dropped(struct node *node)
{
    return weft_ep_stats(node->ep)->dropped_packets;
}

/* The address of an endpoint that is gone, so that a bare socket can take its place. */
static struct weft_address vacant_address(struct challenge *its_challenge)
{
    struct node *node = node_open(NULL);
    struct weft_address address = node->address;
    int fd = raw_connect(&address);

    raw_receive(fd, its_challenge, sizeof(*its_challenge));
    close(fd);
    node_close(node);
    return address;
}

TEST(strangers, garbage_on_the_port_is_dropped)
{
    static const size_t lengths[] = {1, 8, sizeof(struct introduction), 20000};
    struct pair pair = pair_open(NULL, NULL);

    for (size_t i = 0; i < COUNT(lengths); i++) {
        test_case("%zu bytes", lengths[i]);
        char *garbage = pattern_alloc(lengths[i], i);
        garbage[0] = 'G';
        int fd = raw_connect(&pair.b->address);
        raw_send(fd, garbage, lengths[i]);
        require(raw_await_end(fd) <= sizeof(struct challenge));
        require_eq(dropped(pair.b), i + 1);
        exchange(&pair, 1000);
    }
    require_quiet(&pair);
}

/* Answers the node's challenge with these bytes, and requires a refusal. */
static void require_refused(struct node *node, int fd, const struct introduction *introduction)
{
    struct verdict verdict;

    raw_send(fd, introduction, sizeof(*introduction));
    raw_receive(fd, &verdict, sizeof(verdict));
    require(!verdict.welcome);
    require_eq(raw_await_end(fd), 0);
    require_eq(weft_ep_stats(node->ep)->peers, 0);
}

TEST(strangers, a_wrong_secret_is_refused)
{
    struct node *node = node_open(NULL), *other = node_open(NULL);

    for (size_t byte = 0; byte < WEFT_SECRET_SIZE; byte++) {
        struct weft_identity guess = secret_of(&node->address);
        struct greeting greeting;
        guess.secret[byte] ^= 1;
        int fd = raw_connect(&node->address);
        raw_receive(fd, &greeting.challenge, sizeof(greeting.challenge));
        require(introduction_write(&greeting, &guess, &other->address));
        require_refused(node, fd, &greeting.introduction);
    }
}

TEST(strangers, an_introduction_is_good_for_one_challenge)
{
    struct node *node = node_open(NULL), *other = node_open(NULL);
    struct weft_identity identity = secret_of(&node->address);
    struct greeting first, second;
    int first_fd = raw_connect(&node->address), second_fd = raw_connect(&node->address);

    raw_receive(first_fd, &first.challenge, sizeof(first.challenge));
    raw_receive(second_fd, &second.challenge, sizeof(second.challenge));
    require(introduction_write(&first, &identity, &other->address));
    require_refused(node, second_fd, &first.introduction);
    close(first_fd);
}

TEST(strangers, idle_ones_are_shown_out)
{
    struct node *node = node_open(SETTINGS("hw_tcp.greeting_timeout=50ms"));
    int silent = raw_connect(&node->address), halting = raw_connect(&node->address);

    raw_send(halting, GREETING_MAGIC, 5);
    require_eq(raw_await_end(silent), sizeof(struct challenge));
    require_eq(raw_await_end(halting), sizeof(struct challenge));
}

static void crowd_the_port(struct child *parent, void *address)
{
    struct rlimit limit;
    require(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    limit.rlim_cur = limit.rlim_max;
    require(setrlimit(RLIMIT_NOFILE, &limit) == 0);

    for (int i = 0; i < 100; i++)
        raw_connect(address);
    child_barrier(parent);
    child_barrier(parent);
}

TEST(strangers, a_crowd_of_them_neither_takes_the_descriptors_nor_keeps_a_peer_out)
{
    struct rlimit limit;
    require(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    limit.rlim_cur = 80;
    require(setrlimit(RLIMIT_NOFILE, &limit) == 0);

    struct pair pair = pair_open(NULL, SETTINGS("hw_tcp.greeting_timeout=1h"));
    struct child crowd = child_start(crowd_the_port, &pair.b->address);
    size_t before = descriptor_count();
    child_barrier(&crowd);
    exchange(&pair, 1000);
    require(descriptor_count() <= before + limit.rlim_cur / 4 + 2);
    child_barrier(&crowd);
    child_join(&crowd);
}

TEST(strangers, a_peer_that_was_too_slow_to_greet_calls_again)
{
    struct pair pair = pair_open(NULL, SETTINGS("hw_tcp.greeting_timeout=20ms", "log.level=info"));
    op_t send = start_send(pair.a, pair.to_b, "late", 4, 1, WEFT_TAGGED);

    pair.a->paused = true;
    pump_until(log_count(pair.b, "did not introduce itself in time") == 1);
    pair.a->paused = false;
    await_ok(pair.a, send);
    await_arrival(pair.b, 1);
}

/* ---- Faulty peers ---- */

static const struct fault {
    const char *name;
    struct request_frame bytes;
    size_t length;
    bool then_close;
    const char *text;
} faults[] = {
    {"garbage", {{0x47, 0x45, 0x2054, 0x5448202f}}, 8, false, "not a frame"},
    {"zeros", {{0}}, 8, false, "not a frame"},
    {"oversized", {{FRAME_PACKET, .value = MAX_MTU + 1}}, 8, false, "oversized"},
    {"far oversized", {{FRAME_PACKET, .value = UINT32_MAX}}, 8, false, "oversized"},
    {"oversized gap", {{FRAME_GAP, .value = UINT32_MAX}}, 8, false, "oversized"},
    {"unasked bytes", {{FRAME_BYTES}}, 32, false, "nobody had asked for"},
    {"unasked answer", {{FRAME_DONE}}, 8, false, "out of turn"},
    {"cut-off header", {{FRAME_PACKET}}, 3, true, "middle of a frame"},
    {"cut-off packet", {{FRAME_PACKET, .value = 100}}, 32, true, "middle of a frame"},
    {"cut-off write", {{FRAME_WRITE}, {8, UINT64_MAX, 1}}, 32, true, "middle of a frame"},
};

TEST(strangers, a_bad_frame_costs_only_its_connection)
{
    struct pair pair = pair_open(NULL, SETTINGS("peer.reconnect_timeout=0"));

    for (const struct fault *fault = faults; fault < faults + COUNT(faults); fault++) {
        test_case("%s", fault->name);
        struct weft_address address = vacant_address(&(struct challenge){0});
        weft_peer_t peer;
        require_ok(weft_peer_insert(pair.b->ep, &address, NULL, &peer));
        int fd = raw_greet(pair.b, &address);
        op_t recv = start_recv(pair.b, peer, NULL, 0, 9, WEFT_TAGGED);

        raw_send(fd, &fault->bytes, fault->length);
        if (fault->then_close)
            shutdown(fd, SHUT_WR);
        raw_await_end(fd);
        struct weft_completion end = await(pair.b, recv);
        require_status(end.status, fault->then_close ? WEFT_ERR_NO_HANDSHAKE : WEFT_ERR_PROTOCOL);
        require_text(end.error, fault->text);
        exchange(&pair, 100000);
    }
}

TEST(strangers, only_a_peer_that_takes_gaps_gets_one)
{
    struct node *node = node_open(SETTINGS("peer.reconnect_timeout=0"));
    struct window window = window_open(node, 8 * KIB, READ_WRITE);

    for (uint32_t value = 0; value <= TAKES_GAPS; value++) {
        struct weft_address address = vacant_address(&(struct challenge){0});
        int fd = raw_greet(node, &address);
        struct frame frame;

        raw_send(fd, &(struct request_frame){{FRAME_READ, .value = value}, window.whole},
                 sizeof(struct request_frame));
        pump_until(recv(fd, &frame, sizeof(frame), MSG_DONTWAIT) == sizeof(frame));
        require_eq(frame.type, value ? FRAME_GAP : FRAME_BYTES);
    }
}

TEST(strangers, asking_past_the_window_ends_the_connection)
{
    struct node *node = node_open(NULL);
    struct weft_address address = vacant_address(&(struct challenge){0});
    struct request_frame reads[TRANSFER_WINDOW + 1];
    int fd = raw_greet(node, &address);

    for (size_t i = 0; i < COUNT(reads); i++)
        reads[i] = (struct request_frame){{FRAME_READ}};
    raw_send(fd, reads, sizeof(reads));
    raw_await_end(fd);
}

/* ---- Wrong listeners ---- */

struct call {
    struct node *node;
    struct weft_address callee;
    struct greeting greeting; /* with the callee's own challenge */
    op_t send;
    int fd;
};

/* A node sends to an address whose port now belongs to a bare socket. */
static struct call intercept_call(void)
{
    struct call call = {.node = node_open(NULL)};
    uint16_t port;
    weft_peer_t peer;
    int listener = raw_listen(&port);

    call.callee = vacant_address(&call.greeting.challenge);
    set_port(&call.callee, port);
    require_ok(weft_peer_insert(call.node->ep, &call.callee, NULL, &peer));
    call.send = start_send(call.node, peer, "private", 7, 0, WEFT_DELIVERY);
    call.fd = raw_accept(listener);
    close(listener);
    return call;
}

static void require_told_nothing_more(const struct call *call, const char *finding)
{
    require_eq(raw_await_end(call->fd), 0);
    require_text(await_status(call->node, call->send, WEFT_ERR_UNREACHABLE).error, finding);
}

static void challenge_the_caller(struct call *call)
{
    raw_send(call->fd, &call->greeting.challenge, sizeof(struct challenge));
    raw_receive(call->fd, &call->greeting.introduction, sizeof(struct introduction));
}

TEST(strangers, another_service_is_told_nothing)
{
    struct call call = intercept_call();
    raw_send(call.fd, "220 ready\r\n", 11);
    require_told_nothing_more(&call, "something other than");
}

TEST(strangers, another_endpoint_is_told_nothing)
{
    struct call call = intercept_call();
    call.greeting.challenge.name[15] ^= 1;
    raw_send(call.fd, &call.greeting.challenge, sizeof(struct challenge));
    require_told_nothing_more(&call, "another endpoint");
}

TEST(strangers, a_listener_with_only_the_name_learns_no_secret_and_gets_no_packet)
{
    struct call call = intercept_call();
    challenge_the_caller(&call);
    for (size_t at = 0; at < WEFT_SECRET_SIZE; at += 8) {
        require(!memmem(&call.greeting, sizeof(call.greeting), call.callee.bytes + at, 8));
        require(!memmem(&call.greeting, sizeof(call.greeting), call.node->address.bytes + at, 8));
    }
    verdict_write(&call.greeting, &(struct weft_identity){0}, true);
    raw_send(call.fd, &call.greeting.verdict, sizeof(struct verdict));
    require_told_nothing_more(&call, "could not prove");
}

TEST(strangers, a_peer_that_greets_and_then_dies_never_shook_hands)
{
    struct call call = intercept_call();
    struct weft_identity callee = secret_of(&call.callee);
    struct weft_address caller;
    struct frame first;

    challenge_the_caller(&call);
    require(introduction_read(&call.greeting, &callee, &caller));
    require_eq(caller.length, call.node->address.length);
    require(memcmp(caller.bytes, call.node->address.bytes, caller.length) == 0);
    verdict_write(&call.greeting, &callee, true);
    raw_send(call.fd, &call.greeting.verdict, sizeof(struct verdict));
    raw_receive(call.fd, &first, sizeof(first));
    close(call.fd);
    await_status(call.node, call.send, WEFT_ERR_NO_HANDSHAKE);
}

/* ---- Secrets ---- */

static void require_hidden(const char *text, const struct weft_address *address)
{
    for (size_t at = 0; at + 4 <= WEFT_SECRET_SIZE; at++) {
        const uint8_t *b = address->bytes + at;
        char forwards[9], backwards[9];
        snprintf(forwards, sizeof(forwards), "%02x%02x%02x%02x", b[0], b[1], b[2], b[3]);
        snprintf(backwards, sizeof(backwards), "%02x%02x%02x%02x", b[3], b[2], b[1], b[0]);
        require(!strcasestr(text, forwards) && !strcasestr(text, backwards), "in %s", text);
    }
}

TEST(strangers, logs_errors_and_counters_show_no_secret)
{
    struct pair pair = pair_open(SETTINGS("log.level=debug"), SETTINGS("log.level=debug"));
    struct weft_address gone = vacant_address(&(struct challenge){0});
    weft_peer_t to_gone;
    char *all;
    size_t length;

    exchange(&pair, MIB);
    set_port(&gone, port_of(&pair.b->address));
    require_ok(weft_peer_insert(pair.a->ep, &gone, NULL, &to_gone));
    op_t astray = start_send(pair.a, to_gone, "x", 1, 0, 0);
    const char *unreachable = await_status(pair.a, astray, WEFT_ERR_UNREACHABLE).error;
    op_t orphan = start_recv(pair.a, pair.to_b, NULL, 0, 0, 0);
    node_close_ep(pair.b);
    const char *lost = await_status(pair.a, orphan, WEFT_ERR_PEER_LOST).error;

    FILE *out = open_memstream(&all, &length);
    fprintf(out, "%s%s%s%s", unreachable, lost, pair.a->log, pair.b->log);
    weft_stats_print(weft_ep_stats(pair.a->ep), out);
    fclose(out);
    require_text(all, "connected to");
    require_hidden(all, &pair.a->address);
    require_hidden(all, &pair.b->address);
    require_hidden(all, &gone);
    free(all);
}
