/* Cross-memory attach between siblings, on a kernel whose Yama has ptrace_scope = 1. */
#include "support.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/uio.h>

SUITE(yama);

struct job {
    const char *setting;
    int line[2];
    _Atomic pid_t rank;
    atomic_bool talked, closed, tried_open, tried_closed;
    uint64_t fallbacks;
};

static bool can_attach(pid_t pid, void *address)
{
    char byte;

    return process_vm_readv(pid, &(struct iovec){&byte, 1}, 1, &(struct iovec){address, 1}, 1, 0) ==
           1;
}

static struct node *rank_open(const struct job *job, struct node **owner)
{
    *owner = node_open(SETTINGS(BY_LONGREAD, job->setting));
    become_ordinary(256);
    return node_open_beside(*owner);
}

static void send_as_rank(struct child *launcher, void *arg)
{
    struct job *job = arg;
    struct node *owner, *node = rank_open(job, &owner);

    job->rank = getpid();
    send_pattern(node, child_connect(&(struct child){.fd = job->line[0]}, node), MIB, 1);
    job->fallbacks = fallback_count(node, "longread", "longcts", WEFT_ERR_READ_DENIED);
    job->talked = true;
    pump_until(job->tried_open);
    node_close(node);
    node_close(owner);
    job->closed = true;
    pump_until(job->tried_closed);
}

static void receive_as_rank(struct child *launcher, void *arg)
{
    struct job *job = arg;
    struct node *owner, *node = rank_open(job, &owner);

    recv_pattern(node, child_connect(&(struct child){.fd = job->line[1]}, node), MIB, 1);
    pump_until(job->closed);
    require(!can_attach(job->rank, job), "the right outlasted the context");
    job->tried_closed = true;
}

static void launch(struct child *parent, void *job)
{
    struct child ranks[] = {child_start(send_as_rank, job), child_start(receive_as_rank, job)};

    child_join(&ranks[0]);
    child_join(&ranks[1]);
}

static void try_from_outside(struct child *parent, void *arg)
{
    struct job *job = arg;

    become_ordinary(256);
    pump_until(job->talked);
    require(!can_attach(job->rank, job) && errno == EPERM);
    job->tried_open = true;
}

static uint64_t fallbacks_with(const char *setting)
{
    struct job *job =
        mmap(NULL, sizeof(*job), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    require(job != MAP_FAILED);
    job->setting = setting;
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, job->line) == 0);

    struct child launcher = child_start(launch, job), outsider = child_start(try_from_outside, job);

    child_join(&outsider);
    child_join(&launcher);
    return job->fallbacks;
}

TEST(yama, only_the_launchers_descendants_may_attach_and_only_if_the_key_allows)
{
    FILE *file = fopen("/proc/sys/kernel/yama/ptrace_scope", "re");
    int scope = file ? fgetc(file) : EOF;

    if (file)
        fclose(file);
    if (scope != '1')
        cr_skip_test("kernel.yama.ptrace_scope is not 1");
    require_eq(fallbacks_with("hw_shm.ptracer=yes"), 0);
    require_eq(fallbacks_with("hw_shm.ptracer=no"), 1);
}
