/* Who gets in: the test plays the caller by hand, on a listener of its own process. */
#include "support.h"

#include <fcntl.h>
#include <sys/mman.h>

SUITE(callers);

#define RING_SIZE (RING_HEADER_SIZE + MIN_RING_CAPACITY)

/* A node to call, and a paused one whose address the hand-made hellos give as their own. */
struct scene {
    struct pair pair;
    struct sockaddr_un listener;
    socklen_t listener_length;
    struct greeting hello;
    int files[HELLO_FILES];
};

static void find_own_listener(struct scene *scene)
{
    for (int fd = 0;; fd++) {
        require(fd < 1024);
        scene->listener_length = sizeof(scene->listener);
        if (getsockname(fd, (struct sockaddr *)&scene->listener, &scene->listener_length) == 0 &&
            scene->listener_length > 8 && memcmp(scene->listener.sun_path, "\0weft-", 6) == 0)
            return;
    }
}

static int memory_file(size_t size, bool sealed)
{
    int fd = memfd_create("test", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    require(fd >= 0 && ftruncate(fd, size) == 0);
    require(!sealed || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) == 0);
    return fd;
}

static struct scene scene_open(void)
{
    struct scene scene = {.pair.b = node_open(NULL)};

    find_own_listener(&scene);
    scene.pair.a = node_open(NULL);
    scene.pair.a->paused = true;
    scene.pair.to_b = node_connect(scene.pair.a, scene.pair.b);
    scene.pair.to_a = node_connect(scene.pair.b, scene.pair.a);
    scene.hello = (struct greeting){.magic = GREETING_MAGIC,
                                    .offers_memory = true,
                                    .ring_capacity = MIN_RING_CAPACITY,
                                    .address_length = scene.pair.a->address.length};
    memcpy(scene.hello.your_secret, scene.pair.b->address.bytes, WEFT_SECRET_SIZE);
    memcpy(scene.hello.address, scene.pair.a->address.bytes, scene.pair.a->address.length);
    scene.files[TABLE_FILE] = memory_file(TABLE_SIZE, true);
    scene.files[RING_FILE] = memory_file(RING_SIZE, true);
    return scene;
}

static void scene_close(const struct scene *scene)
{
    close(scene->files[TABLE_FILE]);
    close(scene->files[RING_FILE]);
    pair_close(&scene->pair);
}

static int call(const struct scene *scene)
{
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    require(connect(fd, (const struct sockaddr *)&scene->listener, scene->listener_length) == 0);
    return fd;
}

static int say(int fd, struct scene *scene, size_t length, size_t file_count)
{
    struct iovec body = {&scene->hello, length};
    _Alignas(struct cmsghdr) char space[CMSG_SPACE(3 * sizeof(int))] = {0};
    int files[] = {scene->files[0], scene->files[1], scene->files[1]};
    struct msghdr message = {.msg_iov = &body, .msg_iovlen = 1};

    if (file_count) {
        message.msg_control = space;
        message.msg_controllen = CMSG_SPACE(file_count * sizeof(int));
        *(struct cmsghdr *)space =
            (struct cmsghdr){CMSG_LEN(file_count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
        memcpy(space + CMSG_LEN(0), files, file_count * sizeof(int));
    }
    require(sendmsg(fd, &message, MSG_NOSIGNAL) == (ssize_t)length);
    return fd;
}

static int say_hello(struct scene *scene)
{
    return say(call(scene), scene, sizeof(scene->hello), HELLO_FILES);
}

/* The length of the answer, or 0 if the call was dropped. */
static size_t answer(int fd)
{
    struct greeting welcome;
    ssize_t length;

    pump_until((length = recv(fd, &welcome, sizeof(welcome), MSG_DONTWAIT)) >= 0);
    close(fd);
    return length;
}

TEST(callers, a_hello_with_anything_wrong_is_dropped_and_counted)
{
    const struct scene good = scene_open();
    int unsealed = memory_file(TABLE_SIZE, false), tiny = memory_file(100, true);
    size_t descriptors = descriptor_count();
    struct scene bad[12];

    for (size_t i = 0; i < COUNT(bad); i++)
        bad[i] = good;
    bad[0].hello.magic++;
    bad[1].hello.your_secret[WEFT_SECRET_SIZE - 1] ^= 1;
    bad[2].hello.address_length = UINT32_MAX;
    bad[3].hello.address_length = 3;
    bad[4].hello.ring_capacity = 0;
    bad[5].hello.ring_capacity = MIN_RING_CAPACITY + GRANULE;
    bad[6].hello.ring_capacity = 2 * MIN_RING_CAPACITY;
    bad[7].files[RING_FILE] = unsealed;
    bad[8].files[RING_FILE] = tiny;
    bad[9].files[RING_FILE] = STDIN_FILENO;
    bad[10].files[TABLE_FILE] = unsealed;
    bad[11].files[TABLE_FILE] = tiny;
    for (size_t i = 0; i < COUNT(bad); i++) {
        test_case("fault %zu", i);
        require_eq(answer(say_hello(&bad[i])), 0);
    }

    struct scene scene = good;
    const size_t whole = sizeof(scene.hello);
    const size_t shapes[][2] = {{1, 0}, {whole - 1, 2}, {whole, 0}, {whole, 1}, {whole, 3}};
    for (size_t i = 0; i < COUNT(shapes); i++) {
        test_case("%zu bytes with %zu files", shapes[i][0], shapes[i][1]);
        require_eq(answer(say(call(&scene), &scene, shapes[i][0], shapes[i][1])), 0);
    }
    require_eq(weft_ep_stats(scene.pair.b->ep)->dropped_packets, COUNT(bad) + COUNT(shapes));
    require_eq(descriptor_count(), descriptors);
    require_eq(answer(say_hello(&scene)), whole);
}

TEST(callers, a_corrupt_frame_fails_that_peer_and_nobody_else)
{
    const uint64_t frames[] = {
        frame_encode(0, FRAME_PACKET, MIN_RING_CAPACITY),
        frame_encode(0, FRAME_PACKET, MIN_RING_CAPACITY - GRANULE),
        frame_encode(0, FRAME_WRAP, 1),
        frame_encode(0, FRAME_WRITTEN, sizeof(struct written) + 1),
        frame_encode(0, 0xff, 0),
    };

    for (size_t i = 0; i < COUNT(frames); i++) {
        struct scene scene = scene_open();
        struct node *target = scene.pair.b, *third = node_open(NULL);
        op_t recv = start_recv(target, scene.pair.to_a, NULL, 0, 0, 0);

        test_case("frame %zu", i);
        require_eq(pwrite(scene.files[RING_FILE], &frames[i], sizeof(*frames), RING_HEADER_SIZE),
                   sizeof(*frames));
        int fd = say_hello(&scene);
        require_text(await_status(target, recv, WEFT_ERR_PROTOCOL).error, "frame");
        exchange(&(struct pair){third, target, node_connect(third, target), WEFT_ANY_PEER}, 100);
        close(fd);
        node_close(third);
        scene_close(&scene);
    }
}

TEST(callers, silent_ones_are_limited_and_keep_nobody_out)
{
    /* Strangers get a quarter of the descriptors that the process may have when it listens. */
    struct rlimit limit;

    require(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    require(setrlimit(RLIMIT_NOFILE, &(struct rlimit){256, limit.rlim_max}) == 0);
    struct scene scene = scene_open();
    require(setrlimit(RLIMIT_NOFILE, &limit) == 0);
    size_t descriptors = descriptor_count();
    int silent[200];

    for (size_t i = 0; i < COUNT(silent); i++) {
        silent[i] = call(&scene);
        if (i % 50 == 0)
            settle();
    }
    scene.pair.a->paused = false;
    exchange(&scene.pair, 100);
    require_eq(answer(silent[100]), 0);
    require(descriptor_count() < descriptors + COUNT(silent) + 80);

    uint64_t before_ms = processor_ms();
    weft_ep_wait(scene.pair.b->ep, 300);
    require(processor_ms() - before_ms < 100);
}

static void call_as_nobody(struct child *parent, void *arg)
{
    require(seteuid(NOBODY) == 0);
    int fd = say_hello(arg);
    child_barrier(parent);
    require_eq(answer(fd), 0);
}

static void listen_as_nobody(struct child *parent, void *arg)
{
    struct node *owner = node_open(NULL);

    require(seteuid(NOBODY) == 0);
    struct node *node = node_open_beside(owner);
    child_connect(parent, node);
    child_barrier(parent);
    require_eq(untaken(node), 0);
    require(seteuid(0) == 0);
}

TEST(callers, another_user_is_refused_both_ways_though_it_has_the_address)
{
    if (geteuid() != 0)
        cr_skip_test("only root can act as another user");
    struct scene scene = scene_open();
    struct node *node = scene.pair.b;

    node->paused = true;
    struct child caller = child_start(call_as_nobody, &scene);
    child_barrier(&caller);
    node->paused = false;
    child_join(&caller);
    require_eq(weft_ep_stats(node->ep)->dropped_packets, 1);

    struct child listener = child_start(listen_as_nobody, NULL);
    op_t send = start_send(node, child_connect(&listener, node), "", 1, 0, 0);
    require_text(await_status(node, send, WEFT_ERR_UNREACHABLE).error, "same user");
    child_barrier(&listener);
    child_join(&listener);
}
