/* One side of a conversation between two releases. It uses only 0.1.0's interface, so that it can
 * be linked with either, unless it is compiled with BATCHES. The leader makes first contact and
 * starts every operation.
 *
 *     conversation lead|follow BOARD HARDWARE ROUTE...
 *
 * BOARD is a file, at first empty, through which the two meet. A ROUTE may also be "batches". */
#include <err.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <weft/stats.h>
#include <weft/weft.h>

#define PATIENCE_S 60
#define LONG_SIZE 1200001
#define FLOOD_LIMIT "memory.max_unexpected=256K"
#define FLOOD_MESSAGES 1000
#define FLOOD_SIZE 8000
#define FLOOD_WAVE 25
#define ATOMICS 20

static struct board {
    _Atomic unsigned meetings[2];
    struct weft_address addresses[2];
    struct weft_remote window; /* the follower's */
} * board;

static bool leading;
static const char *hardware, *stage = "start";
static struct weft_context *context;
static struct weft_ep *ep;
static weft_peer_t peer;
static size_t pending;
static struct weft_completion last;
static _Alignas(8) uint8_t memory[FLOOD_MESSAGES * FLOOD_SIZE];

static void require(bool holds, const char *otherwise)
{
    if (!holds)
        errx(1, "%s, at %s: %s", leading ? "leader" : "follower", stage, otherwise);
}

static void check(int status)
{
    require(status >= 0, weft_last_error());
}

static uint8_t byte_at(size_t offset, unsigned seed)
{
    return (uint8_t)(offset % 251 + offset / 251 + seed);
}

static void fill(uint8_t *bytes, size_t length, unsigned seed)
{
    for (size_t i = 0; i < length; i++)
        bytes[i] = byte_at(i, seed);
}

static void verify(const uint8_t *bytes, size_t length, unsigned seed)
{
    for (size_t i = 0; i < length; i++)
        require(bytes[i] == byte_at(i, seed), "wrong bytes");
}

static void on_completion(void *unused, const struct weft_completion *done)
{
    if (done->kind == WEFT_EVENT && strcmp(stage, "return") == 0)
        return;
    require(done->status == WEFT_OK, done->error);
    last = *done;
    pending--;
}

static void step(void)
{
    check(weft_ep_wait(ep, 1));
}

static void finish(void)
{
    while (pending)
        step();
}

static void meet(void)
{
    unsigned nth = ++board->meetings[leading];

    while (board->meetings[!leading] < nth)
        step();
}

static void post(struct weft_request request, void *buffer, size_t length)
{
    struct iovec iov = {buffer, length};
    struct weft_remote remote = {board->window.address, length, board->window.key};
    int status;

    request.size = sizeof(request);
    request.peer = request.kind == WEFT_RECV ? WEFT_ANY_PEER : peer;
    request.iov = &iov;
    request.iov_count = 1;
    if (request.kind != WEFT_SEND && request.kind != WEFT_RECV) {
        request.remote = &remote;
        request.remote_count = 1;
    }
    pending++;
    while ((status = weft_post(ep, &request)) == WEFT_ERR_AGAIN)
        step();
    check(status);
}

static void pass_message(bool sending, size_t length, uint32_t flags)
{
    static unsigned serial;
    struct weft_request request = {.flags = WEFT_TAGGED, .tag = ++serial};

    if (sending) {
        fill(memory, length, serial);
        request.flags |= WEFT_DATA | flags;
        request.data = ~(uint64_t)serial;
    }
    request.kind = sending ? WEFT_SEND : WEFT_RECV;
    post(request, memory, length);
    finish();
    require(last.length == length, "wrong length");
    require(sending || last.data == ~(uint64_t)serial, "wrong data");
    verify(memory, length, serial);
}

static void exchange(void)
{
    pass_message(leading, 8, 0);
    pass_message(!leading, 8, 0);
    meet();
}

/* ---- Routes ---- */

static void write_window(size_t length, unsigned seed)
{
    if (leading) {
        fill(memory, length, seed);
        post((struct weft_request){.kind = WEFT_WRITE, .flags = WEFT_DELIVERY}, memory, length);
        finish();
    }
    meet();
    verify(memory, length, seed);
}

static void read_window(size_t length, unsigned seed)
{
    if (!leading)
        fill(memory, length, seed);
    meet();
    if (leading) {
        post((struct weft_request){.kind = WEFT_READ}, memory, length);
        finish();
    }
    verify(memory, length, seed);
}

static void add_to_window(void)
{
    uint64_t three = 3, before[ATOMICS] = {0}, sum = 0;
    struct weft_request request = {
        .kind = WEFT_ATOMIC, .datatype = WEFT_UINT64, .atomic_op = WEFT_ATOMIC_SUM};

    memcpy(memory, &sum, sizeof(sum));
    meet();
    for (size_t i = 0; leading && i < ATOMICS; i++) {
        request.result = &before[i];
        post(request, &three, sizeof(three));
    }
    finish();
    for (size_t i = 0; leading && i < ATOMICS; i++)
        require(before[i] == three * i, "wrong value fetched");
    meet();
    memcpy(&sum, memory, sizeof(sum));
    require(leading || sum == three * ATOMICS, "wrong sum");
}

static void prefer(const char *route)
{
    char priority[128], min_size[128];
    const char *settings[] = {FLOOD_LIMIT, priority, min_size, NULL};

    snprintf(priority, sizeof(priority), "route.%s.%s.priority=100", route, hardware);
    snprintf(min_size, sizeof(min_size), "route.%s.%s.min_size=0", route, hardware);
    check(weft_context_reconfigure(
        context, &(struct weft_context_attr){.size = sizeof(struct weft_context_attr),
                                             .settings = settings}));
    step();
}

static uint64_t carried_by(const char *route)
{
    const struct weft_stats *stats = weft_ep_stats(ep);

    for (uint32_t i = 0; i < stats->route_count; i++)
        if (strcmp(stats->routes[i].name, route) == 0)
            return stats->routes[i].operations;
    return 0;
}

static void use_route(const char *route, unsigned seed)
{
    size_t length = strstr(route, "eager") || strstr(route, "short") ? 1001
                    : strcmp(route, "medium") == 0                   ? 60001
                                                                     : LONG_SIZE;
    uint64_t before = carried_by(route);

    stage = route;
    if (leading)
        prefer(route);
    if (strncmp(route, "write_", 6) == 0) {
        write_window(length, seed);
    } else if (strncmp(route, "read_", 5) == 0) {
        read_window(length, seed);
    } else if (strcmp(route, "atomic") == 0) {
        add_to_window();
    } else {
        pass_message(leading, length, 0);
        pass_message(leading, length, WEFT_DELIVERY);
    }
    meet();
    require(!leading || carried_by(route) > before, "another route carried it");
}

/* ---- Batches, of which the follower may know nothing ---- */

/* Moves the whole window backwards, in runs of small blocks with a large one between them. */
static void post_batch(uint32_t kind)
{
#ifdef BATCHES
    static struct weft_block blocks[LONG_SIZE / 1000];
    struct weft_batch batch = {.size = sizeof(batch),
                               .kind = kind,
                               .flags = WEFT_TAGGED,
                               .peer = peer,
                               .tag = kind,
                               .buffer = memory,
                               .length = LONG_SIZE,
                               .remote = board->window,
                               .blocks = blocks};

    for (size_t end = LONG_SIZE; end;) {
        size_t length = batch.block_count % 50 ? 301 : 100001;

        length = length < end ? length : end;
        end -= length;
        blocks[batch.block_count++] = (struct weft_block){end, end, length};
    }
    pending++;
    check(weft_post_batch(ep, &batch));
#else
    require(false, "this program has no batches");
#endif
}

static void use_batch(uint32_t kind, unsigned seed)
{
    stage = "batches";
    if (leading == (kind == WEFT_WRITE))
        fill(memory, LONG_SIZE, seed);
    meet();
    if (leading)
        post_batch(kind);
    else
        post((struct weft_request){.kind = WEFT_RECV, .flags = WEFT_TAGGED, .tag = kind}, NULL, 0);
    finish();
    verify(memory, LONG_SIZE, seed);
    meet();
}

/* ---- Trouble ---- */

/* No receive is posted until all is sent. The sides meet after each wave, so that the sender has
 * heard of the receiver's limit however they are scheduled. */
static void flood(void)
{
    stage = "flood";
    for (unsigned i = 0; i < FLOOD_MESSAGES; i++) {
        if (leading) {
            fill(memory + (size_t)i * FLOOD_SIZE, FLOOD_SIZE, i);
            post((struct weft_request){.kind = WEFT_SEND}, memory + (size_t)i * FLOOD_SIZE,
                 FLOOD_SIZE);
        }
        if (i % FLOOD_WAVE == 0) {
            step();
            meet();
        }
    }
    meet();
    require(weft_ep_stats(ep)->waiting_bytes < sizeof(memory) / 2, "the limit held nothing back");
    require(!leading || pending > 0, "no send had to wait for its receive");
    meet();
    for (unsigned i = 0; !leading && i < FLOOD_MESSAGES; i++)
        post((struct weft_request){.kind = WEFT_RECV}, memory + (size_t)i * FLOOD_SIZE, FLOOD_SIZE);
    finish();
    for (unsigned i = 0; i < FLOOD_MESSAGES; i++)
        verify(memory + (size_t)i * FLOOD_SIZE, FLOOD_SIZE, i);
    meet();
}

static void insert_peer(void)
{
    check(weft_peer_insert(ep, &board->addresses[!leading], NULL, &peer));
}

/* The follower keeps its handle, and inserts again only as it would after a failure. */
static void remove_and_return(void)
{
    stage = "return";
    meet();
    if (leading) {
        check(weft_peer_remove(ep, peer));
        insert_peer();
    }
    pass_message(leading, 1001, 0);
    insert_peer();
    pass_message(!leading, LONG_SIZE, 0);
    exchange();
}

static void open_side(const char *board_path)
{
    struct weft_context_attr attr = {.size = sizeof(attr),
                                     .settings = (const char *[]){FLOOD_LIMIT, NULL}};
    struct weft_ep_attr ep_attr = {.size = sizeof(ep_attr), .sink = on_completion};
    int fd = open(board_path, O_RDWR);
    struct weft_region *region;

    if (fd < 0 || ftruncate(fd, sizeof(*board)) != 0)
        err(1, "%s", board_path);
    board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    require(board != MAP_FAILED, "cannot map the board");
    close(fd);
    check(weft_context_open(&attr, &context));
    check(weft_ep_open(context, &ep_attr, &ep));
    weft_ep_address(ep, &board->addresses[leading]);
    if (leading)
        return;
    check(weft_region_open(context, memory, LONG_SIZE, WEFT_REMOTE_READABLE | WEFT_REMOTE_WRITABLE,
                           &region));
    board->window = (struct weft_remote){(uintptr_t)memory, LONG_SIZE, weft_region_key(region)};
}

int main(int argc, char **argv)
{
    if (argc < 4)
        errx(2, "usage: conversation lead|follow BOARD HARDWARE ROUTE...");
    alarm(PATIENCE_S);
    leading = strcmp(argv[1], "lead") == 0;
    hardware = argv[3];
    open_side(argv[2]);
    meet();
    insert_peer();
    exchange();
    require(strcmp(weft_peer_hardware(ep, peer), hardware) == 0, "other hardware carries it");

    flood();
    for (int i = 4; i < argc; i++) {
        if (strcmp(argv[i], "batches") == 0) {
            use_batch(WEFT_WRITE, 100);
            use_batch(WEFT_READ, 101);
        } else {
            use_route(argv[i], (unsigned)i);
        }
    }
    remove_and_return();

    check(weft_ep_close(ep));
    check(weft_context_close(context));
    return 0;
}
