/* Cross-memory attach where it works, where it is forbidden, and across namespaces. */
#include "support.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <weft/config.h>

SUITE(attach);

static void forbid_attach(void)
{
    forbid(SYS_process_vm_readv);
    forbid(SYS_process_vm_writev);
}

TEST(attach, reads_another_process)
{
    const char *const *settings = SETTINGS(BY_LONGREAD);
    struct child child = child_start(echo, (void *)settings);
    struct node *node = node_open(settings);
    weft_peer_t peer = child_connect(&child, node);

    require_echo(node, peer, 8, 1);
    require_echo(node, peer, LARGE, 2);
    require_eq(route_count(node, "longread"), 1);
    end_echo(node, peer);
    child_join(&child);
}

static void require_one_notice_of_fallback(const struct pair *pair)
{
    for (int i = 0; i < 3; i++)
        exchange(pair, LARGE);
    require(fallback_count(pair->a, "longread", "longcts", WEFT_ERR_READ_DENIED) > 0);
    require_eq(route_count(pair->a, "longcts"), 3);
    require_eq(log_count(pair->a, "read_denied"), 1);
}

TEST(attach, forbidden_from_the_start_it_falls_back_with_one_notice)
{
    forbid_attach();
    struct pair pair = pair_open(SETTINGS(BY_LONGREAD), SETTINGS(BY_LONGREAD));
    require_one_notice_of_fallback(&pair);
}

TEST(attach, forbidden_after_it_has_worked_it_falls_back_too)
{
    struct pair pair = pair_open(SETTINGS(BY_LONGREAD), SETTINGS(BY_LONGREAD));

    exchange(&pair, LARGE);
    require_eq(route_count(pair.a, "longread"), 1);
    forbid_attach();
    require_one_notice_of_fallback(&pair);
}

TEST(attach, a_forbidden_write_falls_back_and_reads_go_on)
{
    struct pair pair = pair_open(SETTINGS("route.write_direct.priority=1000"), NULL);
    struct window window = window_open(pair.b, LARGE, READ_WRITE);
    void *back = test_alloc(LARGE);

    forbid(SYS_process_vm_writev);
    await_ok(pair.a,
             start_access(&pair, WEFT_WRITE, pattern_alloc(LARGE, 1), window.whole, WEFT_DELIVERY));
    await_ok(pair.a, start_access(&pair, WEFT_READ, back, window.whole, 0));
    require_pattern(back, LARGE, 1);
    require_eq(fallback_count(pair.a, "write_direct", NULL, WEFT_ERR_WRITE_DENIED), 1);
    require_eq(route_count(pair.a, "read_direct"), 1);
    require_eq(log_count(pair.a, "seccomp"), 1);
}

static _Thread_local size_t reads_across;

ssize_t process_vm_readv(pid_t pid, const struct iovec *here, unsigned long here_count,
                         const struct iovec *there, unsigned long there_count, unsigned long flags)
{
    reads_across++;
    return syscall(SYS_process_vm_readv, pid, here, here_count, there, there_count, flags);
}

TEST(attach, reads_that_promise_more_share_a_call_and_fail_alone)
{
    enum {
        READS = 40,
        BAD = 30,
        LENGTH = 64 * KIB
    };
    struct pair pair = pair_open(NULL, NULL);
    struct window window = window_open(pair.b, LENGTH, READ_WRITE);
    uint8_t *bytes = test_alloc((size_t)READS * LENGTH);
    op_t reads[READS];

    pattern_fill(window.bytes, LENGTH, 1);
    await_ok(pair.a, start_access(&pair, WEFT_READ, bytes, window.whole, 0));
    for (size_t with_bad = 0; with_bad < 2; with_bad++) {
        memset(bytes, 0, (size_t)READS * LENGTH);
        reads_across = 0;
        for (size_t i = 0; i < READS; i++) {
            struct weft_remote range = window.whole;

            range.address += with_bad && i == BAD;
            reads[i] = start_access(&pair, WEFT_READ, bytes + i * LENGTH, range, WEFT_MORE);
        }
        for (size_t i = 0; i < READS; i++) {
            if (with_bad && i == BAD) {
                await_status(pair.a, reads[i], WEFT_ERR_ACCESS);
                require(all_zero(bytes + i * LENGTH, LENGTH));
            } else {
                await_ok(pair.a, reads[i]);
                require_pattern(bytes + i * LENGTH, LENGTH, 1);
            }
        }
        require(with_bad || reads_across <= 3, "%zu system calls", reads_across);
    }
}

TEST(attach, turned_off_at_one_end_it_is_never_tried)
{
    struct pair pair = pair_open(SETTINGS(BY_LONGREAD), SETTINGS("hw_shm.cross_memory=no"));

    forbid_attach();
    exchange(&pair, LARGE);
    exchange(&(struct pair){pair.b, pair.a, pair.to_a, pair.to_b}, LARGE);
    require_eq(fallback_count(pair.a, NULL, NULL, WEFT_OK), 0);
    require_eq(fallback_count(pair.b, NULL, NULL, WEFT_OK), 0);
}

static void keep_attach_remedy(void *kept, const char *subject, const char *finding,
                               const char *remedy)
{
    if (strcmp(subject, "cross-memory attach") == 0)
        *(const char **)kept = remedy;
}

TEST(attach, inspecting_says_that_it_is_forbidden)
{
    const struct weft_config *config = weft_context_config(node_open(NULL)->context);
    struct weft_device device;
    const char *remedy = "";

    forbid_attach();
    require_ok(weft_config_probe(config, "hw_shm", &device, keep_attach_remedy, &remedy));
    require_text(remedy, "seccomp");
}

/* With attach forbidden, only a mapping can carry these without a fallback. */
TEST(attach, buffers_are_mapped_once_and_dropped_when_stale)
{
    struct pair pair = pair_on(route_named("longread"), NULL, NULL);
    void *target = test_alloc(MIB);

    forbid_attach();
    for (int round = 0; round < 100; round++) {
        uint8_t *buffer;

        require_ok(weft_buffer_alloc(pair.a->context, MIB + round, (void **)&buffer));
        for (int again = 0; again < 2; again++) {
            pattern_fill(buffer + round, MIB, round + again);
            op_t recv = start_recv(pair.b, pair.to_a, target, MIB, 0, 0);
            await_ok(pair.a, start_send(pair.a, pair.to_b, buffer + round, MIB, 0, 0));
            await_ok(pair.b, recv);
            require_pattern(target, MIB, round + again);
        }
        require_eq(shared_named("weft-buffer").count, 2);
        require_ok(weft_buffer_free(pair.a->context, buffer));
        require_eq(shared_named("weft-buffer").resident, 0);
    }
    require_eq(fallback_count(pair.a, NULL, NULL, WEFT_OK), 0);
}

static void require_no_harm_from_a_hole(struct pair *pair, enum weft_kind kind)
{
    struct window window = {
        .bytes = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)};

    require_ok(weft_region_open(pair->b->context, window.bytes, MIB, READ_WRITE, &window.region));
    window.whole =
        (struct weft_remote){(uintptr_t)window.bytes, MIB, weft_region_key(window.region)};
    require(mprotect(window.bytes + MIB / 2, MIB / 2, PROT_NONE) == 0);
    await_status(pair->a, start_access(pair, kind, test_alloc(MIB), window.whole, 0),
                 WEFT_ERR_ACCESS);
    window_close(&window);
}

TEST(attach, protected_memory_is_an_error_and_no_reason_to_fall_back)
{
    struct pair pair = pair_open(NULL, NULL);

    pair_greet(&pair);
    require_no_harm_from_a_hole(&pair, WEFT_READ);
    require_no_harm_from_a_hole(&pair, WEFT_WRITE);
}

/* The kernel's own data page for the vDSO is, like a device's memory, readable and unpinnable. */
static void *unpinnable_page(void)
{
    struct shared data = shared_named("[vvar]");
    char byte;

    if (!data.count || process_vm_readv(getpid(), &(struct iovec){&byte, 1}, 1,
                                        &(struct iovec){data.start[0], 1}, 1, 0) == 1)
        cr_skip_test("there is no memory that the kernel cannot pin");
    return data.start[0];
}

TEST(attach, memory_that_cannot_be_pinned_falls_back_and_other_memory_does_not)
{
    struct pair pair = pair_on(route_named("longread"), NULL, NULL);
    op_t recv = start_recv(pair.b, pair.to_a, test_alloc(4 * KIB), 4 * KIB, 0, 0);

    await_ok(pair.a, start_send(pair.a, pair.to_b, unpinnable_page(), 4 * KIB, 0, 0));
    require_eq(await_ok(pair.b, recv).length, 4 * KIB);
    exchange(&pair, MIB);
    require_eq(fallback_count(pair.a, "longread", "longcts", WEFT_ERR_READ_DENIED), 1);
    require_eq(route_count(pair.a, "longread"), 1);
}

/* ---- Containers ---- */

struct container {
    int flags;
    int line; /* to the other container */
    bool echoes;
};

static void write_file(const char *path, const char *text)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    require(fd >= 0 && write(fd, text, strlen(text)) > 0, "%s", path);
    close(fd);
}

/* Both are forks of one process, so a read from the wrong one would find memory, and zeros. */
static void talk_from_inside(const struct container *container)
{
    const char *const *settings = SETTINGS(BY_LONGREAD);
    struct child other = {.fd = container->line};

    if (container->echoes) {
        echo(&other, (void *)settings);
        return;
    }
    struct node *node = node_open(settings);
    weft_peer_t peer = child_connect(&other, node);
    require_echo(node, peer, 8, 1);
    require_echo(node, peer, LARGE, 2);
    require_text(weft_peer_hardware(node->ep, peer), "hw_shm");
    require_eq(fallback_count(node, "longread", "longcts", WEFT_ERR_READ_DENIED),
               container->flags & (CLONE_NEWPID | CLONE_NEWUSER) ? 1 : 0);
    end_echo(node, peer);
}

static void run_container(struct child *parent, void *arg)
{
    const struct container *container = arg;
    char map[32];
    int status;

    snprintf(map, sizeof(map), "7 %d 1", geteuid());
    require(unshare(container->flags) == 0);
    if (container->flags & CLONE_NEWUSER)
        write_file("/proc/self/uid_map", map);
    pid_t pid = fork();
    if (pid == 0) {
        require((getpid() == 1) == !!(container->flags & CLONE_NEWPID));
        talk_from_inside(container);
        _exit(0);
    }
    require(waitpid(pid, &status, 0) == pid && status == 0);
}

static void require_containers_talk(int flags)
{
    int line[2];

    need_namespaces(flags);
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, line) == 0);
    struct child first = child_start(run_container, &(struct container){flags, line[0], true});
    struct child second = child_start(run_container, &(struct container){flags, line[1], false});
    child_join(&second);
    child_join(&first);
}

TEST(attach, two_processes_that_are_both_pid_1_use_only_rings)
{
    require_containers_talk(CLONE_NEWPID);
}

TEST(attach, separate_user_namespaces_use_only_rings)
{
    require_containers_talk(CLONE_NEWUSER);
}

TEST(attach, separate_ipc_namespaces_make_no_difference)
{
    require_containers_talk(CLONE_NEWIPC);
}
