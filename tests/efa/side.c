#include "side.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define STATUS_RNR 10

static off_t log_mark;

static const char *log_path(void)
{
    static char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/log", getenv("WEFT_EFASIM_FABRIC"));
    return path;
}

/* ---- libfabric or an earlier Weft, in a process on another host of the fabric ---- */

struct launch {
    const struct side_options *options;
    const char *program, *prefix;
    int arena_fd;
};

static void become_peer(struct child *parent, void *arg)
{
    const struct launch *launch = arg;
    const struct side_options *options = launch->options;
    /* Out of the way first, since either may have the number that the other is to get. */
    int line = fcntl(parent->fd, F_DUPFD_CLOEXEC, 10),
        arena = fcntl(launch->arena_fd, F_DUPFD_CLOEXEC, 10);
    char library_path[PATH_MAX];

    require(dup2(line, PEER_SOCKET_FD) >= 0 && dup2(arena, PEER_ARENA_FD) >= 0);
    if (launch->prefix) {
        snprintf(library_path, sizeof(library_path), "%s/lib", launch->prefix);
        setenv("LD_LIBRARY_PATH", library_path, 1);
    }
    for (const char *const *variable = options->environment; variable && *variable; variable++)
        putenv((char *)*variable);
    /* Short queues, or each endpoint starts by touching a hundred megabytes. */
    execl("tests/efasim/launcher", "efasim", "--log", log_path(), "--device",
          "max_sq_wr=64,max_rq_wr=192", "--device", options->device, "--", launch->program,
          options->zero_copy ? "zero-copy" : NULL, NULL);
    require(false, "run this from the build directory");
}

static void open_process(struct side *side, const struct side_options *options, int arena_fd)
{
    struct launch launch = {options, "tests/efa/fabric-peer", NULL, arena_fd};

    if (side->library == CONDA_LIBFABRIC)
        launch.prefix = getenv("WEFT_CONDA_PREFIX");
    if (side->library == RELEASED_WEFT)
        launch = (struct launch){options, "tests/efa/weft-peer", getenv("WEFT_RELEASED_PREFIX"),
                                 arena_fd};
    side->process = child_start(become_peer, &launch);
    child_hear(&side->process, &side->self, sizeof(side->self));
    require(side->library != CONDA_LIBFABRIC || side->self.major_version >= 2, "it did not load %s",
            launch.prefix);
}

/* ---- Weft, in this process ---- */

static void open_weft(struct side *side, const struct side_options *options)
{
    const char *device = plug(options->device);
    struct weft_region *region;

    side->node = node_on(device, options->settings);
    require_ok(weft_region_open(side->node->context, side->arena, UNREGISTERED_AT,
                                WEFT_REMOTE_READABLE | WEFT_REMOTE_WRITABLE, &region));
    require_eq(side->node->address.length, RAW_ADDRESS_SIZE);
    memcpy(side->self.address, side->node->address.bytes, RAW_ADDRESS_SIZE);
    side->self.arena = (uintptr_t)side->arena;
    side->self.key = weft_region_key(region);
    snprintf(side->self.device, sizeof(side->self.device), "%s", device);
}

static void order_weft(struct side *side, const struct order *order)
{
    static const uint32_t kinds[] = {
        [SEND] = WEFT_SEND,
        [RECEIVE] = WEFT_RECV,
        [WRITE] = WEFT_WRITE,
        [READ] = WEFT_READ,
        [ATOMIC] = WEFT_ATOMIC,
        [FETCH_ATOMIC] = WEFT_ATOMIC,
        [COMPARE_ATOMIC] = WEFT_ATOMIC,
    };
    const struct iovec iov = {side->arena + order->offset, order->length};
    const struct weft_remote remote = {order->remote_address, order->length, order->key};
    const struct weft_request request = {
        .size = sizeof(request),
        .kind = kinds[order->verb],
        .flags = (order->tagged ? WEFT_TAGGED : 0) | (order->has_data ? WEFT_DATA : 0) |
                 (order->delivery ? WEFT_DELIVERY : 0),
        .peer = order->verb == RECEIVE ? WEFT_ANY_PEER : side->peer,
        .iov = &iov,
        .iov_count = 1,
        .tag = order->tag,
        .data = order->data,
        .remote = order->verb >= WRITE ? &remote : NULL,
        .remote_count = order->verb >= WRITE,
        .datatype = order->datatype,
        .atomic_op = order->atomic_op,
        .compare = order->verb == COMPARE_ATOMIC ? side->arena + COMPARE_AT : NULL,
        .result = order->verb >= FETCH_ATOMIC ? side->arena + RESULT_AT : NULL,
    };

    side->refusal = weft_post(side->node->ep, &request);
}

/* ---- Either ---- */

struct side *side_open(enum library library, const struct side_options *options)
{
    if (library == CONDA_LIBFABRIC && !getenv("WEFT_CONDA_PREFIX"))
        cr_skip_test("set WEFT_CONDA_PREFIX to a prefix with libfabric 2.6 from conda-forge");
    if (library == RELEASED_WEFT && !getenv("WEFT_RELEASED_PREFIX"))
        cr_skip_test("tests/efa/released.sh runs this");

    struct side *side = test_alloc(sizeof(*side));
    int fd = memfd_create("arena", MFD_CLOEXEC);
    require(fd >= 0 && ftruncate(fd, ARENA_SIZE) == 0);
    side->library = library;
    side->arena = mmap(NULL, ARENA_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    require(side->arena != MAP_FAILED);

    if (library == WEFT)
        open_weft(side, options);
    else
        open_process(side, options, fd);
    close(fd);
    return side;
}

void side_close(struct side *side)
{
    if (side->library == WEFT) {
        require_eq(weft_ep_stats(side->node->ep)->dropped_packets, 0);
        node_close(side->node);
    } else {
        shutdown(side->process.fd, SHUT_WR);
        child_join(&side->process);
    }
    munmap(side->arena, ARENA_SIZE);
}

static void await_obedience(struct side *side)
{
    struct answer answer;

    do
        answer = side_await(side);
    while (answer.is_event);
    require_eq(answer.error, 0);
}

void side_insert(struct side *side, const struct side *other)
{
    struct order order = {.verb = INSERT};
    struct weft_address address = {RAW_ADDRESS_SIZE};

    memcpy(order.address, other->self.address, RAW_ADDRESS_SIZE);
    memcpy(address.bytes, other->self.address, RAW_ADDRESS_SIZE);
    if (side->library == WEFT) {
        require_ok(weft_peer_insert(side->node->ep, &address, NULL, &side->peer));
    } else {
        side_order(side, &order);
        await_obedience(side);
    }
}

void side_remove(struct side *side)
{
    if (side->library == WEFT) {
        require_ok(weft_peer_remove(side->node->ep, side->peer));
    } else {
        side_order(side, &(struct order){REMOVE});
        await_obedience(side);
    }
}

void side_order(struct side *side, const struct order *order)
{
    if (side->library == WEFT)
        order_weft(side, order);
    else
        child_tell(&side->process, order, sizeof(*order));
}

void side_catch_up(struct side *side)
{
    if (side->library != WEFT) {
        side_order(side, &(struct order){NOTHING});
        side_await(side);
    }
}

struct answer side_await(struct side *side)
{
    struct answer answer;

    if (side->library != WEFT) {
        child_hear(&side->process, &answer, sizeof(answer));
        return answer;
    }

    require_ok(side->refusal);
    struct weft_completion done = await_next(side->node);
    require(done.status == WEFT_OK, "%s", done.error);
    return (struct answer){0, done.flags & WEFT_DATA, done.length, done.tag, done.data};
}

bool side_poll(struct side *side, struct answer *answer)
{
    if (side->library != WEFT)
        return recv(side->process.fd, answer, sizeof(*answer), MSG_DONTWAIT) == sizeof(*answer);
    if (side->refusal) {
        *answer = (struct answer){-side->refusal};
        side->refusal = WEFT_OK;
        return true;
    }
    if (!untaken(side->node))
        return false;

    struct weft_completion done = await_next(side->node);
    *answer = (struct answer){-done.status, .is_event = done.kind == WEFT_EVENT};
    return true;
}

/* ---- The fabric's log ---- */

void wire_mark(void)
{
    struct stat status;

    require(stat(log_path(), &status) == 0);
    log_mark = status.st_size;
}

static void count_request(struct traffic *traffic, const char *verb, const char *head)
{
    if (strcmp(verb, "send") == 0) {
        /* In hexadecimal: the type, the version, and the flags with their low byte first. */
        uint32_t word = strtoull(head, NULL, 16) >> 32;

        traffic->packets[word >> 24]++;
        traffic->flags[word >> 24] |= __builtin_bswap16(word);
    }
    traffic->total++;
    traffic->reads += strcmp(verb, "read") == 0;
    traffic->writes += strcmp(verb, "write") == 0;
    traffic->immediate_writes += strcmp(verb, "write-imm") == 0;
}

struct traffic wire_traffic(const struct side *side)
{
    struct traffic traffic = {0};
    char line[256], source[32], verb[16], status[8], head[128];
    FILE *log = fopen(log_path(), "r");

    require(log && fseeko(log, log_mark, SEEK_SET) == 0);
    /* Another process may be half way through a line, at the mark or at the end. */
    while (fgets(line, sizeof(line), log) && strchr(line, '\n')) {
        if (sscanf(line, "%31[^:]%*s %*s %15s %*s %7s %127[^\n]", source, verb, status, head) !=
                4 ||
            strcmp(source, side->self.device) != 0)
            continue;

        long number = strtol(status, NULL, 10);

        if (number == 0)
            count_request(&traffic, verb, head);
        else
            ++*(number == STATUS_RNR ? &traffic.bounces : &traffic.failures);
    }
    fclose(log);
    return traffic;
}
