#include "support.h"

#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>

void send_pattern(struct node *node, weft_peer_t peer, size_t length, uint64_t tag)
{
    void *bytes = malloc(length + 1);
    require(bytes);
    pattern_fill(bytes, length, tag);
    await_ok(node, start_send(node, peer, bytes, length, tag, WEFT_TAGGED));
    free(bytes);
}

void recv_pattern(struct node *node, weft_peer_t peer, size_t length, uint64_t tag)
{
    void *bytes = calloc(1, length + 1);
    require(bytes);
    op_t recv = start_recv(node, peer, bytes, length, tag, WEFT_TAGGED);
    require_eq(await_ok(node, recv).length, length);
    require_pattern(bytes, length, tag);
    free(bytes);
}

void echo(struct child *parent, void *arg)
{
    struct node *node = node_open(arg);
    weft_peer_t peer = child_connect(parent, node);
    void *bytes = test_alloc(LARGE);

    allow_attach();
    for (;;) {
        require_ok(weft_recv(node->ep, peer, bytes, LARGE, 0, UINT64_MAX, WEFT_TAGGED, bytes));
        struct weft_completion got = await_ok(node, bytes);
        if (!got.length)
            return;
        await_ok(node, start_send(node, peer, bytes, got.length, got.tag, WEFT_TAGGED));
    }
}

void require_echo(struct node *node, weft_peer_t peer, size_t length, uint64_t tag)
{
    allow_attach();
    send_pattern(node, peer, length, tag);
    recv_pattern(node, peer, length, tag);
}

void end_echo(struct node *node, weft_peer_t peer)
{
    send_pattern(node, peer, 0, 0);
}

void wait_to_be_killed(struct child *parent, void *arg)
{
    pause();
}

/* An inbox's header is at offset 0 of its file, and each lane is mapped by itself. */
static bool is_ring(const char *line, const char *unused)
{
    return strstr(line, "weft-ring") || (strstr(line, INBOX_PREFIX) && !strstr(line, " 00000000 "));
}

static bool has_name(const char *line, const char *name)
{
    return strstr(line, name);
}

static struct shared shared_that(bool (*fits)(const char *line, const char *name), const char *name)
{
    FILE *maps = fopen("/proc/self/smaps", "re");
    struct shared found = {0};
    bool wanted = false;
    char line[512];

    require(maps);
    while (fgets(line, sizeof(line), maps)) {
        if (fits(line, name)) {
            wanted = true;
            if (found.count < COUNT(found.start))
                found.start[found.count] = (uint8_t *)strtoull(line, NULL, 16);
            found.count++;
        } else if (wanted && strncmp(line, "Rss:", 4) == 0) {
            found.resident += strtoull(line + 4, NULL, 10) * KIB;
            wanted = false;
        }
    }
    fclose(maps);
    return found;
}

struct shared shared_named(const char *name)
{
    return shared_that(has_name, name);
}

struct shared shared_rings(void)
{
    return shared_that(is_ring, NULL);
}

size_t address_space(void)
{
    FILE *file = fopen("/proc/self/statm", "re");
    char line[64];

    require(file && fgets(line, sizeof(line), file));
    fclose(file);
    return strtoull(line, NULL, 10) * getpagesize();
}

void become_ordinary(rlim_t descriptors)
{
    require(setrlimit(RLIMIT_NOFILE, &(struct rlimit){descriptors, descriptors}) == 0);
    if (geteuid() != 0)
        return;
    require(setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
    /* Changing user resets both of these. */
    prctl(PR_SET_DUMPABLE, 1);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
}

struct table_entry *entry_starting_at(const void *start)
{
    struct shared tables = shared_named("weft-keys");

    for (size_t i = 0; i < tables.count; i++) {
        struct table_entry *entries = (struct table_entry *)tables.start[i];

        for (size_t j = 0; j < 8; j++)
            if (entries[j].key && entries[j].start == (uintptr_t)start)
                return &entries[j];
    }
    return NULL;
}

void need_namespaces(int flags)
{
    int status;
    pid_t pid = fork();

    if (pid == 0)
        _exit(unshare(flags) != 0);
    require(waitpid(pid, &status, 0) == pid);
    if (status)
        cr_skip_test("this user may not create namespaces");
}

void allow_attach(void)
{
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
}

uint64_t processor_ms(void)
{
    return (uint64_t)clock() / (CLOCKS_PER_SEC / 1000);
}
