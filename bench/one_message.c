/* Passes 8-byte messages between two endpoints of one thread, for bench/instructions to run under
 * callgrind. It dumps the instructions of each step under the name "WAY STEP".
 *
 *     one_message MESSAGES WAY...
 */
#include "bench.h"
#include "fabric.h"
#include "native.h"
#include <stdio.h>
#include <valgrind/callgrind.h>

#define TAG 7
#define OPEN_MPI_IGNORE 0x100000000u
#define WARM_UP 2000

enum step {
    RECEIVE,
    SEND,
    PROGRESS,
    STEPS
};

typedef void step_fn(void);

static uint64_t sent, received;

/* ---- Weft's own interface ---- */

static struct side sender, receiver;
static weft_peer_t to_receiver, to_sender;

static void native_receive(void)
{
    check(weft_recv(receiver.ep, to_sender, &received, 8, TAG, 0, WEFT_TAGGED, NULL));
}

static void native_send(void)
{
    check(weft_send(sender.ep, to_receiver, &sent, 8, TAG, 0, WEFT_TAGGED, NULL));
}

static void post(struct side *side, uint32_t kind, weft_peer_t peer, void *word)
{
    struct weft_request request = {.size = sizeof(request),
                                   .kind = kind,
                                   .flags = WEFT_TAGGED,
                                   .peer = peer,
                                   .iov = &(struct iovec){word, 8},
                                   .iov_count = 1,
                                   .tag = TAG};

    check(weft_post(side->ep, &request));
}

static void posted_receive(void)
{
    post(&receiver, WEFT_RECV, to_sender, &received);
}

static void posted_send(void)
{
    post(&sender, WEFT_SEND, to_receiver, &sent);
}

static void native_progress(void)
{
    do
        progress_both(&sender, &receiver);
    while (receiver.done[WEFT_RECV] < sent || sender.done[WEFT_SEND] < sent);
}

/* ---- libfabric, with the calls that Open MPI makes for a small message ---- */

static struct fid_ep *sending_ep, *receiving_ep;
static struct fid_cq *sending_cq, *receiving_cq;
static fi_addr_t sending_address, receiving_address;
static size_t fabric_arrivals;

static void fabric_receive(void)
{
    static struct fi_context2 context;

    CHECK_FI(fi_trecv(receiving_ep, &received, 8, NULL, sending_address, TAG, OPEN_MPI_IGNORE,
                      &context));
}

static void read_both(void)
{
    fabric_read(sending_cq);
    fabric_arrivals += fabric_read(receiving_cq);
}

static void fabric_send(void)
{
    ssize_t status;

    while ((status = fi_tinjectdata(sending_ep, &sent, 8, 0, receiving_address, TAG)) == -FI_EAGAIN)
        read_both();
    check_fi(status, "fi_tinjectdata");
}

static void fabric_progress(void)
{
    do
        read_both();
    while (fabric_arrivals < sent);
}

/* ---- Counting ---- */

static void pass_messages(step_fn *const steps[STEPS], size_t count, enum step counted)
{
    while (count--) {
        sent++;
        for (enum step step = RECEIVE; step < STEPS; step++) {
            if (step == counted) {
                CALLGRIND_TOGGLE_COLLECT;
                steps[step]();
                CALLGRIND_TOGGLE_COLLECT;
            } else {
                steps[step]();
            }
        }
        if (received != sent)
            errx(1, "a message arrived damaged");
    }
}

static void count_steps(const char *way, step_fn *const steps[STEPS], size_t messages)
{
    static const char *const names[STEPS] = {"receive", "send", "progress"};
    char label[64];

    sent = received = 0;
    CALLGRIND_START_INSTRUMENTATION;
    pass_messages(steps, WARM_UP, STEPS);
    for (enum step step = RECEIVE; step < STEPS; step++) {
        pass_messages(steps, messages, step);
        snprintf(label, sizeof(label), "%s %s", way, names[step]);
        CALLGRIND_DUMP_STATS_AT(label);
    }
    CALLGRIND_STOP_INSTRUMENTATION;
}

static void count_native(const char *way, step_fn *receive, step_fn *send, uint64_t flags,
                         size_t messages)
{
    struct weft_context *context;

    check(weft_context_open(NULL, &context));
    side_open(&sender, context, flags);
    side_open(&receiver, context, flags);
    to_receiver = side_insert(&sender, &receiver);
    to_sender = side_insert(&receiver, &sender);
    count_steps(way, (step_fn *[]){receive, send, native_progress}, messages);
    check(weft_ep_close(sender.ep));
    check(weft_ep_close(receiver.ep));
    check(weft_context_close(context));
}

/* Each end has a domain of its own, as two ranks would. */
static void count_fabric(const char *way, enum fi_threading threading, size_t messages)
{
    struct fabric sending, receiving;

    fabric_open(&sending, threading);
    fabric_open(&receiving, threading);
    sending_cq = fabric_queue(&sending);
    receiving_cq = fabric_queue(&receiving);
    sending_ep = fabric_endpoint(&sending, sending_cq);
    receiving_ep = fabric_endpoint(&receiving, receiving_cq);
    receiving_address = fabric_insert(&sending, receiving_ep);
    sending_address = fabric_insert(&receiving, sending_ep);
    fabric_arrivals = 0;
    count_steps(way, (step_fn *[]){fabric_receive, fabric_send, fabric_progress}, messages);
    CHECK_FI(fi_close(&sending_ep->fid));
    CHECK_FI(fi_close(&receiving_ep->fid));
    CHECK_FI(fi_close(&sending_cq->fid));
    CHECK_FI(fi_close(&receiving_cq->fid));
    fabric_close(&sending);
    fabric_close(&receiving);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(2, "usage: one_message MESSAGES WAY...");
    size_t messages = parse_count(argv[1], 1 << 24);

    for (char **way = argv + 2; *way; way++) {
        if (strcmp(*way, "send") == 0)
            count_native(*way, native_receive, native_send, 0, messages);
        else if (strcmp(*way, "post") == 0)
            count_native(*way, posted_receive, posted_send, 0, messages);
        else if (strcmp(*way, "shared") == 0)
            count_native(*way, native_receive, native_send, WEFT_EP_SHARED, messages);
        else if (strcmp(*way, "fi-domain") == 0)
            count_fabric(*way, FI_THREAD_DOMAIN, messages);
        else if (strcmp(*way, "fi-safe") == 0)
            count_fabric(*way, FI_THREAD_SAFE, messages);
        else
            errx(2, "\"%s\" is not send, post, shared, fi-domain or fi-safe", *way);
    }
    return 0;
}
