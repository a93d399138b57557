/* Reads and writes: one copy between two processes, a bounded chunk at a time. */
#include "shm.h"
#include <sys/uio.h>

#define CHUNK_SIZE (2u << 20)
#define MAX_SPANS 64
/* Above this, a system call of its own adds little to a transfer. */
#define LARGEST_SHARED (256u << 10)

/* A transfer under way. */
struct job {
    struct peer *peer;
    struct weft_op *ticket;
    struct weft_transfer rest; /* what is left to move */
    struct written notice;
    bool refused_once;
    bool shares; /* it has yet to try a system call together with those behind it */
    struct list of_port, of_peer;
};

/* ---- Cross-memory attach ----
 * A PID can come to mean another process, or another program after exec. The nonce is what says
 * that it is still the peer: it is read before a write, and along with a read. */

/* The arguments of one system call. Each array starts with a place for the nonce. */
struct spans {
    struct iovec here[1 + MAX_SPANS], there[1 + MAX_SPANS];
    size_t count, length;
    uint64_t nonce;
};

static void spans_add(struct spans *spans, const struct weft_transfer *transfer, size_t length)
{
    spans->count++;
    spans->here[spans->count] = (struct iovec){transfer->local, length};
    spans->there[spans->count] = (struct iovec){(void *)transfer->remote.address, length};
    spans->length += length;
}

/* Reads the nonce and perhaps the spans. Returns 0 or an errno, ESRCH for the wrong process. */
static int read_with_nonce(const struct peer *peer, struct spans *spans, bool only_nonce)
{
    size_t count = only_nonce ? 1 : 1 + spans->count;

    spans->nonce = 0;
    spans->here[0] = (struct iovec){&spans->nonce, sizeof(spans->nonce)};
    spans->there[0] = (struct iovec){(void *)peer->memory.nonce_address, sizeof(spans->nonce)};

    ssize_t moved = process_vm_readv(peer->pid, spans->here, count, spans->there, count, 0);

    if (moved < 0 && errno != EFAULT)
        return errno;
    if (!spans->nonce || spans->nonce != peer->memory.nonce)
        return ESRCH;
    return only_nonce || (size_t)moved == sizeof(spans->nonce) + spans->length ? 0 : EFAULT;
}

static int attach_and_copy(struct peer *peer, struct spans *spans, bool write)
{
    if (write || !peer->memory.verified) {
        int error = read_with_nonce(peer, spans, true);
        if (error)
            return error;
        peer->memory.verified = true;
    }
    if (!write)
        return read_with_nonce(peer, spans, false);

    ssize_t moved = process_vm_writev(peer->pid, spans->here + 1, spans->count, spans->there + 1,
                                      spans->count, 0);
    return moved < 0 ? errno : (size_t)moved == spans->length ? 0 : EFAULT;
}

static int deny(bool write, const char *cause, const char *remedy)
{
    return weft_fail(write ? WEFT_ERR_WRITE_DENIED : WEFT_ERR_READ_DENIED,
                     "cannot %s the peer's memory (%s); %s, or set hw_shm.cross_memory = no",
                     write ? "write" : "read", cause, remedy);
}

/* The kernel pins the peer's pages for the copy, which it cannot do to a device's memory or to
 * secret memory. Their owner can still copy them through a ring, but would crash on a hole. */
static int explain_fault(const struct peer *peer, const struct weft_transfer *transfer,
                         size_t length)
{
    if (process_has_memory(peer->pid, transfer->remote.address, length, transfer->write) &&
        process_has_memory(getpid(), (uintptr_t)transfer->local, length, !transfer->write))
        return deny(transfer->write, "the kernel cannot pin that kind of memory",
                    "use ordinary memory");
    return weft_fail(WEFT_ERR_ACCESS, "the memory at one end is unmapped or protected");
}

/* WEFT_ERR_AGAIN: the peer is gone, which its link will report. */
static int copy_across(struct peer *peer, const struct weft_transfer *transfer, size_t length)
{
    int *denied = &peer->memory.denied[transfer->write];
    struct spans spans;

    spans.count = spans.length = 0;
    spans_add(&spans, transfer, length);

    int error = *denied ? *denied : attach_and_copy(peer, &spans, transfer->write);

    if (!error)
        return WEFT_OK;
    if (error == EFAULT)
        return explain_fault(peer, transfer, length);
    if (error == ENOMEM)
        return weft_fail(WEFT_ERR_HARDWARE, "the kernel has no memory for a cross-memory copy");
    if (error == ESRCH && !*denied && (peer->memory.verified || process_is_dead(peer->pid))) {
        peer_dead(peer);
        return WEFT_ERR_AGAIN;
    }
    *denied = error;
    return deny(transfer->write, strerror(error),
                "allow process_vm_readv and process_vm_writev in seccomp, let "
                "kernel.yama.ptrace_scope be 0 or 1, keep both processes in one user namespace");
}

/* ---- Jobs ---- */

static int move_chunk(struct peer *peer, struct weft_transfer *rest)
{
    size_t length = rest->remote.length < CHUNK_SIZE ? rest->remote.length : CHUNK_SIZE;
    struct pin pin;

    if (!peer->memory.table)
        return deny(rest->write, "its registrations are not shared",
                    "turn cross_memory on at both ends and leave descriptors to spare");
    if (peer->pid <= 0 || peer->memory.my_pid <= 0)
        return deny(rest->write, "it is in another PID namespace", "share one PID namespace");

    /* All that is left is checked, so a range that runs out of its region changes nothing. */
    int status = table_pin(&peer->memory, &rest->remote,
                           rest->write ? WEFT_REMOTE_WRITABLE : WEFT_REMOTE_READABLE, &pin);
    if (status == WEFT_ERR_NO_MEMORY)
        return deny(rest->write, "no address space is left to map its registrations",
                    "raise `ulimit -v`");
    if (status)
        return status;
    void *mapped = mapping_find(peer, &pin, length);
    if (mapped) {
        memcpy(rest->write ? mapped : rest->local, rest->write ? rest->local : mapped, length);
    } else {
        table_note_crossing(&pin, length);
        status = copy_across(peer, rest, length);
    }
    int closed = table_unpin(&pin);
    if (status || closed)
        return closed ? closed : status;

    rest->local = (uint8_t *)rest->local + length;
    rest->remote.address += length;
    rest->remote.length -= length;
    return WEFT_OK;
}

/* Whether only news from the peer can move the job on. */
static bool job_waits(const struct job *job)
{
    const struct peer *peer = job->peer;

    if (peer->state != PEER_ALIVE)
        return true;
    return job->rest.remote.length ? !peer->memory.known : peer->wanted || !peer->out.frames;
}

/* WEFT_POSTED after a chunk with more to come, WEFT_ERR_AGAIN if stuck, or else the result. */
static int job_step(struct job *job)
{
    struct weft_transfer *rest = &job->rest;

    if (rest->remote.length) {
        int status = job_waits(job) ? WEFT_ERR_AGAIN : move_chunk(job->peer, rest);

        if (status == WEFT_ERR_ACCESS && rest->has_data) {
            job->notice.refused = true;
            rest->remote.length = 0;
        } else if (status == WEFT_ERR_ACCESS && !job->refused_once) {
            job->refused_once = true;
            return WEFT_ERR_AGAIN;
        } else if (status) {
            return status;
        }
    }
    if (rest->remote.length)
        return WEFT_POSTED;
    if (rest->has_data && !ring_send_written(job->peer, &job->notice))
        return WEFT_ERR_AGAIN;
    if (job->notice.refused)
        return weft_fail(WEFT_ERR_ACCESS, "the peer's region refuses the key, range or right");
    return WEFT_DONE;
}

static void job_end(struct port *port, struct job *job, int status)
{
    struct weft_op *ticket = job->ticket;

    list_remove(&job->of_port);
    list_remove(&job->of_peer);
    pool_put(&port->pool, job);
    if (list_empty(&port->jobs))
        port->chores &= ~CHORE_JOBS;
    weft_op_transmitted(ticket, status, 0);
}

/* ---- Jobs that share a system call ---- */

/* Nobody polls for an inject, and a mapped copy makes no system call. */
static bool may_share(const struct weft_link *link, const struct weft_transfer *transfer)
{
    struct peer *peer = link->state;
    uint64_t length = transfer->remote.length;

    return link->hints == WEFT_HINT_MORE && !transfer->has_data && length > WEFT_MAX_INJECT &&
           length <= LARGEST_SHARED && transfer->remote.address <= UINT64_MAX - length &&
           peer->memory.verified && !peer->memory.denied[transfer->write] &&
           !table_shows_file(&peer->memory, transfer->remote.key);
}

/* Takes the peer's oldest jobs as far as they are alike. `around` gets a range that holds them. */
static void gather_jobs(struct peer *peer, const struct weft_transfer *first, struct spans *spans,
                        struct weft_remote *around)
{
    uint64_t start = UINT64_MAX, end = 0;

    spans->count = spans->length = 0;
    weft_list_each (node, &peer->jobs) {
        struct job *job = container_of(node, struct job, of_peer);
        const struct weft_remote *range = &job->rest.remote;

        if (!job->shares || job->rest.write != first->write || range->key != first->remote.key ||
            spans->count == MAX_SPANS || spans->length >= CHUNK_SIZE)
            break;
        job->shares = false;
        spans_add(spans, &job->rest, range->length);
        start = range->address < start ? range->address : start;
        end = range->address + range->length > end ? range->address + range->length : end;
    }
    *around = (struct weft_remote){start, end - start, first->remote.key};
}

/* Returns how many jobs it ended. After any trouble that is none, and each then finds its own. */
static int advance_together(struct job *first)
{
    struct peer *peer = first->peer;
    bool write = first->rest.write;
    struct weft_remote around;
    struct spans spans;
    struct pin pin;

    gather_jobs(peer, &first->rest, &spans, &around);
    if (!spans.count || peer->state != PEER_ALIVE || !peer->memory.table ||
        table_pin(&peer->memory, &around, write ? WEFT_REMOTE_WRITABLE : WEFT_REMOTE_READABLE,
                  &pin))
        return 0;

    int error = attach_and_copy(peer, &spans, write);

    table_note_crossing(&pin, spans.length);
    if (table_unpin(&pin) || error)
        return 0;
    for (size_t i = 0; i < spans.count; i++)
        job_end(peer->port, container_of(peer->jobs.next, struct job, of_peer), WEFT_OK);
    return (int)spans.count;
}

/* ---- The hardware's functions ---- */

int transfer_start(struct weft_link *link, const struct weft_transfer *transfer,
                   struct weft_op *ticket)
{
    struct peer *peer = link->state;
    struct port *port = peer->port;
    struct job *job = pool_get(&port->pool, sizeof(*job));

    if (!job)
        return weft_fail(WEFT_ERR_HARDWARE, "no memory to keep track of a transfer");
    *job = (struct job){peer, ticket, *transfer, {transfer->remote.length, transfer->data}};
    job->shares = may_share(link, transfer);

    int status = job->shares ? WEFT_POSTED : job_step(job);
    if (status != WEFT_POSTED && status != WEFT_ERR_AGAIN) {
        pool_put(&port->pool, job);
        return status;
    }
    list_append(&port->jobs, &job->of_port);
    list_append(&peer->jobs, &job->of_peer);
    port->chores |= CHORE_JOBS;
    return WEFT_POSTED;
}

int transfers_advance(struct port *port)
{
    struct job *job = container_of(port->jobs.next, struct job, of_port);
    int ended = job->shares ? advance_together(job) : 0;

    if (ended)
        return ended;
    /* A peer that gives an operation up says so before it closes the key, and that is the better
     * reason for the operation's end. */
    if (job->refused_once)
        ring_drain(job->peer);

    int status = job_step(job);

    if (status == WEFT_POSTED)
        return 0;
    if (status == WEFT_ERR_AGAIN) {
        list_move(&port->jobs, &job->of_port);
        return 0;
    }
    job_end(port, job, status);
    return 1;
}

bool transfers_can_advance(const struct port *port)
{
    weft_list_each (node, &port->jobs)
        if (!job_waits(container_of(node, struct job, of_port)))
            return true;
    return false;
}

void transfers_abort(struct peer *peer)
{
    for (struct job *job; (job = list_first(&peer->jobs, struct job, of_peer));)
        job_end(peer->port, job, weft_fail(WEFT_ERR_PEER_LOST, "the link closed"));
}
