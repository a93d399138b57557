/* An ordinary user's limits: what they leave alone, and how reaching them ends. */
#include "support.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

SUITE(shortages);

#define BUSY 20

static void call_busy_peers(struct child *parent, void *arg)
{
    struct node *owner = node_open(NULL), *busy[BUSY];

    become_ordinary(512);
    for (int i = 0; i < BUSY; i++) {
        busy[i] = node_open_beside(owner);
        busy[i]->paused = true;
    }
    /* As sockets, these 400 calls would have 800 descriptors in flight. */
    for (int sender = 0; sender < BUSY; sender++)
        for (int i = 0; i < BUSY; i++)
            await_ok(busy[sender],
                     start_send(busy[sender], node_connect(busy[sender], busy[i]), NULL, 0, 0, 0));
}

TEST(shortages, calls_to_busy_peers_leave_at_once_however_many_there_are)
{
    struct child child = child_start(call_busy_peers, NULL);

    child_join(&child);
}

static void leave_descriptors(int count)
{
    int last = -1;

    for (int fd; (fd = open("/dev/null", O_RDONLY | O_CLOEXEC)) >= 0;)
        last = fd;
    while (count--)
        close(last--);
}

static void use_up_address_space(void)
{
    require(setrlimit(RLIMIT_AS, &(struct rlimit){64 * MIB * KIB, 64 * MIB * KIB}) == 0);
    void *volatile heap = malloc(100 * KIB); /* for the small things that an error takes */
    for (size_t size = 32 * MIB * KIB; size >= 256 * KIB;)
        if (mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED)
            size /= 2;
    free(heap);
}

struct shortage {
    const char *setting;
    int descriptors_left; /* or -1, for no address space */
    const char *limit;
};

static void be_short(struct child *parent, void *arg)
{
    const struct shortage *shortage = arg;
    struct node *node = node_open(SETTINGS(shortage->setting));

    node->paused = true;
    weft_peer_t peer = child_connect(parent, node);
    child_barrier(parent);
    require(setrlimit(RLIMIT_NOFILE, &(struct rlimit){300, 300}) == 0);
    if (shortage->descriptors_left < 0)
        use_up_address_space();
    else
        leave_descriptors(shortage->descriptors_left);
    node->paused = false;

    uint64_t before_ms = processor_ms();
    op_t never = start_recv(node, peer, NULL, 0, 2, WEFT_TAGGED);

    while (!untaken(node))
        require(weft_ep_wait(node->ep, PATIENCE_MS) > 0);
    require_text(await(node, never).error, shortage->limit);
    require(processor_ms() - before_ms < 500);
    child_barrier(parent);
    _exit(0); /* a leak check would need what has been used up */
}

/* The peer that is short lives on, so only Weft can end the two receives. */
TEST(shortages, end_in_an_error_on_both_sides_that_names_the_limit)
{
    const struct shortage shortages[] = {{"hw_shm.inbox=yes", 0, "ulimit -n"},
                                         {BY_SOCKET, 1, "ulimit -n"},
                                         {"hw_shm.inbox=yes", -1, "ulimit -v"}};
    size_t count = COUNT(shortages) - under_sanitizer(); /* which needs its address space */
    struct child children[COUNT(shortages)];
    op_t nevers[COUNT(shortages)];

    for (size_t i = 0; i < count; i++)
        children[i] = child_start(be_short, (void *)&shortages[i]);

    struct node *node = node_open(NULL);

    for (size_t i = 0; i < count; i++) {
        weft_peer_t peer = child_connect(&children[i], node);

        nevers[i] = start_recv(node, peer, NULL, 0, 2, WEFT_TAGGED);
        start_send(node, peer, NULL, 0, 1, WEFT_TAGGED | WEFT_INJECT);
        child_barrier(&children[i]);
    }
    for (size_t i = 0; i < count; i++) {
        test_case("%s, %s", shortages[i].setting, shortages[i].limit);
        require(await(node, nevers[i]).status < 0);
        child_barrier(&children[i]);
        child_join(&children[i]);
    }
}

static void call_with_too_much_in_flight(struct child *parent, void *arg)
{
    struct node *owner = node_open(SETTINGS(BY_SOCKET, "weft.hardware=hw_shm, hw_tcp"));
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(101 * sizeof(int))];
    } files = {.bytes = {0}};
    struct msghdr message = {.msg_iov = &(struct iovec){"", 1},
                             .msg_iovlen = 1,
                             .msg_control = &files,
                             .msg_controllen = sizeof(files)};
    int line[2];

    become_ordinary(100);
    files.header = (struct cmsghdr){CMSG_LEN(101 * sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, line) == 0);
    require(sendmsg(line[0], &message, 0) == 1 || errno == ETOOMANYREFS);

    struct pair pair = {node_open_beside(owner), node_open_beside(owner), 0, WEFT_ANY_PEER};

    pair.to_b = node_connect(pair.a, pair.b);
    exchange(&pair, 100);
    require_text(weft_peer_hardware(pair.a->ep, pair.to_b), "hw_tcp");
    require(log_count(owner, "on their way through sockets") > 0);
}

TEST(shortages, lead_to_the_next_hardware_where_there_is_one)
{
    struct child child = child_start(call_with_too_much_in_flight, NULL);

    child_join(&child);
}
