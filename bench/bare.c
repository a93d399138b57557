/* What the machine can do with no library in the way: no matching, no headers, no completions.
 * Prints the cell and the nanoseconds for one message.
 *
 *     bare MILLISECONDS METHOD CELL
 */
#include "bench.h"
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define RING_SLOTS 8
#define SLOT_SIZE (32 << 10)

/* Written by one process only. The start of a message shares its counter's cache line. */
struct mailbox {
    _Atomic size_t count;
    char bytes[];
};

/* The receiver is the parent, which holds the stopwatch. Forking gives both the same addresses. */
struct side {
    bool receives;
    bool latency;
    size_t size, count;
    pid_t other;
    int socket;
    char *buffer;
    struct mailbox *mine, *theirs;
};

static void publish(struct side *side)
{
    atomic_store_explicit(&side->mine->count, ++side->count, memory_order_release);
}

static void await(const struct side *side, size_t count)
{
    while (atomic_load_explicit(&side->theirs->count, memory_order_acquire) < count)
        ;
}

/* A ping-pong through shared memory. */
static void step_mailbox(struct side *side)
{
    await(side, side->count + !side->receives);
    memcpy(side->buffer, side->theirs->bytes, side->size);
    memcpy(side->mine->bytes, side->buffer, side->size);
    publish(side);
}

static void copy_across(const struct side *side, size_t offset, size_t length)
{
    struct iovec range = {side->buffer + offset, length};

    if ((side->receives ? process_vm_readv : process_vm_writev)(side->other, &range, 1, &range, 1,
                                                                0) != (ssize_t)length)
        err(1, "cross-memory attach");
}

/* One cross-memory read. */
static void step_read(struct side *side)
{
    if (side->receives)
        copy_across(side, 0, side->size);
    else
        pause();
}

/* The receiver reads one half while the sender writes the other. */
static void step_halves(struct side *side)
{
    size_t half = side->size / 2;

    copy_across(side, side->receives ? 0 : half, side->receives ? half : side->size - half);
    publish(side);
    await(side, side->count);
}

/* The sender copies into a ring while the receiver copies out of it. */
static void step_ring(struct side *side)
{
    char *ring = (side->receives ? side->theirs : side->mine)->bytes + 64 - sizeof(size_t);

    for (size_t at = 0; at < side->size; at += SLOT_SIZE) {
        size_t length = side->size - at < SLOT_SIZE ? side->size - at : SLOT_SIZE;
        char *slot = ring + side->count % RING_SLOTS * SLOT_SIZE;

        if (side->receives) {
            await(side, side->count + 1);
            memcpy(side->buffer + at, slot, length);
        } else {
            await(side, side->count < RING_SLOTS ? 0 : side->count + 1 - RING_SLOTS);
            memcpy(slot, side->buffer + at, length);
        }
        publish(side);
    }
}

/* One copy from memory that the sender shares and leaves alone. */
static void step_mapped(struct side *side)
{
    if (side->receives)
        memcpy(side->buffer, side->theirs->bytes + 64 - sizeof(size_t), side->size);
    else
        pause();
}

static void move_over_socket(const struct side *side, bool inward)
{
    for (size_t at = 0; at < side->size;) {
        ssize_t moved = inward
                            ? recv(side->socket, side->buffer + at, side->size - at, MSG_DONTWAIT)
                            : send(side->socket, side->buffer + at, side->size - at, 0);

        if (moved > 0)
            at += (size_t)moved;
        else if (moved == 0 || errno != EAGAIN)
            err(1, "the connection broke");
    }
}

/* One system call for each message, over loopback. */
static void step_tcp(struct side *side)
{
    move_over_socket(side, side->receives);
    if (side->latency)
        move_over_socket(side, !side->receives);
}

static void connect_pair(int ends[2])
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof(address);
    int listener = socket(AF_INET, SOCK_STREAM, 0), on = 1;

    ends[0] = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (struct sockaddr *)&address, length) || listen(listener, 1) ||
        getsockname(listener, (struct sockaddr *)&address, &length) ||
        connect(ends[0], (struct sockaddr *)&address, length))
        err(1, "cannot connect over loopback");
    ends[1] = accept(listener, NULL, NULL);
    close(listener);
    for (int end = 0; end < 2; end++)
        setsockopt(ends[end], IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
}

typedef void step_fn(struct side *side);

static step_fn *find_step(const char *name, bool latency)
{
    static const struct {
        const char *name;
        step_fn *stream, *latency;
    } methods[] = {
        {"mailbox", NULL, step_mailbox}, {"read", step_read},
        {"halves", step_halves},         {"ring", step_ring},
        {"mapped", step_mapped},         {"tcp", step_tcp, step_tcp},
    };

    for (size_t i = 0; i < sizeof(methods) / sizeof(*methods); i++)
        if (strcmp(name, methods[i].name) == 0)
            return latency ? methods[i].latency : methods[i].stream;
    errx(2, "there is no method \"%s\"", name);
}

static double ns_per_step(step_fn *step, struct side *side, double wanted_ns)
{
    double start = now_ns(), steps = 0, elapsed_ns;

    do {
        for (int i = 0; i < 64; i++, steps++)
            step(side);
    } while ((elapsed_ns = now_ns() - start) < wanted_ns);
    return elapsed_ns / steps;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        errx(2, "usage: bare MILLISECONDS mailbox|read|halves|ring|mapped|tcp CELL");
    double wanted_ns = 1e6 * (double)parse_count(argv[1], 60000);
    struct cell cell = parse_cell(argv[3]);
    step_fn *step = find_step(argv[2], cell.latency);

    if (!step) /* the method has nothing to say about this test */
        return 0;
    size_t room = 64 + cell.size + RING_SLOTS * SLOT_SIZE;
    struct mailbox *boxes[2] = {map_memory(room, MAP_SHARED), map_memory(room, MAP_SHARED)};
    char *buffer = map_memory(cell.size, MAP_PRIVATE);
    int ends[2];

    connect_pair(ends);
    prctl(PR_SET_PTRACER, getpid()); /* lets the child write here */
    pid_t parent = getpid(), child = fork();
    int rank = child == 0;
    struct side side = {.receives = !rank,
                        .latency = cell.latency,
                        .size = cell.size,
                        .other = rank ? parent : child,
                        .socket = ends[rank],
                        .buffer = memset(buffer, 0x5a, cell.size),
                        .mine = boxes[rank],
                        .theirs = boxes[!rank]};

    if (child < 0 || (rank && (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent)))
        err(1, "cannot start the sender");
    take_core(rank);
    if (rank)
        for (;;)
            step(&side);
    ns_per_step(step, &side, wanted_ns / 10);
    printf("%s %.3f\n", argv[3], ns_per_step(step, &side, wanted_ns) / (cell.latency ? 2 : 1));
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    return 0;
}
