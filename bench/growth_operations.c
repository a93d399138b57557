/* Rows whose load is operations or messages that wait. Both ends are in the measured process. */
#include "growth.h"

#define TAG_BITS 0x7fffffffu
#define COMMUNICATOR_SHIFT 34

static struct weft_context *context;
static struct side sender, receiver;
static weft_peer_t to_receiver, to_sender;
static size_t sends;
static uint64_t *items;    /* item i is the number i */
static uint64_t *shuffled; /* the same, in an order that suits neither end of a list */
static uint64_t *arrived;  /* the receive for item i takes it here */

static void settle_sends(void)
{
    while (sender.done[WEFT_SEND] < sends)
        progress_both(&sender, &receiver);
}

static void settle_receives(size_t count)
{
    while (receiver.done[WEFT_RECV] < count)
        progress_both(&sender, &receiver);
}

static void prepare(size_t load)
{
    context = open_context();
    side_open(&sender, context, 0);
    side_open(&receiver, context, 0);
    to_receiver = side_insert(&sender, &receiver);
    to_sender = side_insert(&receiver, &sender);
    items = map_memory(8 * load, MAP_PRIVATE);
    shuffled = map_memory(8 * load, MAP_PRIVATE);
    arrived = memset(map_memory(8 * load, MAP_PRIVATE), 0xff, 8 * load);
    for (size_t i = 0; i < load; i++) {
        size_t place = (size_t)random() % (i + 1);

        shuffled[i] = shuffled[place];
        shuffled[place] = items[i] = i;
    }
    /* Connecting is no part of an item's cost. */
    check(weft_recv(receiver.ep, to_sender, NULL, 0, 0, 0, 0, NULL));
    check(weft_send(sender.ep, to_receiver, NULL, 0, 0, 0, WEFT_DELIVERY, NULL));
    while (!sender.done[WEFT_SEND])
        progress_both(&sender, &receiver);
    sender.done[WEFT_SEND] = receiver.done[WEFT_RECV] = 0;
}

static double each_verified(double start, size_t load)
{
    double used = cpu_ns() - start;

    if (memcmp(arrived, items, 8 * load) != 0)
        errx(1, "an item arrived in the wrong place");
    return used / (double)load;
}

/* ---- Matching ---- */

/* Receives for any tag can tell items apart only by their communicator. */
static uint64_t tag_of(uint64_t item, const struct matching *matching)
{
    return matching->any_tag ? item << COMMUNICATOR_SHIFT : item;
}

static uint64_t ignore_of(const struct matching *matching)
{
    return matching->ignore | (matching->any_tag ? TAG_BITS : 0);
}

static weft_peer_t source_of(const struct matching *matching)
{
    return matching->any_source ? WEFT_ANY_PEER : to_sender;
}

static void send_item(uint64_t item, const struct matching *matching)
{
    uint64_t tag = tag_of(item, matching) | (matching->any_tag ? item : 0);

    check(weft_send(sender.ep, to_receiver, &items[item], 8, tag, 0, WEFT_TAGGED, NULL));
    sends++;
    progress_both(&sender, &receiver);
    settle_sends();
}

static void receive_item(uint64_t item, const struct matching *matching)
{
    check(weft_recv(receiver.ep, source_of(matching), &arrived[item], 8, tag_of(item, matching),
                    ignore_of(matching), WEFT_TAGGED, &arrived[item]));
}

static void find_item(uint64_t item, const struct matching *matching, struct weft_message **claim)
{
    struct weft_completion found;
    int status;

    while ((status = weft_peek(receiver.ep, source_of(matching), tag_of(item, matching),
                               ignore_of(matching), WEFT_TAGGED, &found, sizeof(found), claim)) ==
           WEFT_ERR_NOT_FOUND)
        progress_both(&sender, &receiver);
    check(status);
    if ((found.tag & TAG_BITS) != item)
        errx(1, "a probe found the wrong message");
}

double receives_first(size_t load, const struct matching *matching)
{
    prepare(load);
    double start = cpu_ns();

    for (size_t i = 0; i < load; i++)
        receive_item(i, matching);
    for (size_t i = 0; i < load; i++)
        send_item(shuffled[i], matching);
    settle_receives(load);
    return each_verified(start, load);
}

static double take_waiting(size_t load, const struct matching *matching, bool probing)
{
    prepare(load);
    double start = cpu_ns();

    for (size_t i = 0; i < load; i++)
        send_item(i, matching);
    for (size_t i = 0; i < load; i++) {
        if (probing)
            find_item(shuffled[i], matching, NULL);
        receive_item(shuffled[i], matching);
    }
    settle_receives(load);
    return each_verified(start, load);
}

double messages_first(size_t load, const struct matching *matching)
{
    return take_waiting(load, matching, false);
}

double probes(size_t load, const struct matching *matching)
{
    return take_waiting(load, matching, true);
}

/* Another sender's messages wait, with the same tags. */
double beside_backlog(size_t load, const struct matching *matching)
{
    static struct side bystander;

    prepare(load);
    side_open(&bystander, context, 0);
    weft_peer_t peer = side_insert(&bystander, &receiver);

    for (size_t i = 0; i < load; i++) {
        check(weft_send(bystander.ep, peer, NULL, 0, tag_of(i, matching), 0, WEFT_TAGGED, NULL));
        do
            progress_both(&bystander, &receiver);
        while (bystander.done[WEFT_SEND] <= i);
    }
    double start = cpu_ns();

    for (size_t i = 0; i < load; i++) {
        send_item(shuffled[i], matching);
        receive_item(shuffled[i], matching);
    }
    settle_receives(load);
    return each_verified(start, load);
}

/* ---- Other operations ---- */

/* Writes, each followed by a flush, all posted before the peer answers. */
double flushes(size_t load, const struct matching *matching)
{
    struct weft_region *region;

    prepare(load);
    check(weft_region_open(context, arrived, 8 * load, WEFT_REMOTE_WRITABLE, &region));
    struct weft_request flush = {.size = sizeof(flush), .kind = WEFT_FLUSH, .peer = to_receiver};
    double start = cpu_ns();

    for (size_t i = 0; i < load; i++) {
        struct weft_remote remote = {(uintptr_t)&arrived[i], 8, weft_region_key(region)};
        struct weft_request write = {.size = sizeof(write),
                                     .kind = WEFT_WRITE,
                                     .peer = to_receiver,
                                     .iov = &(struct iovec){&items[i], 8},
                                     .iov_count = 1,
                                     .remote = &remote,
                                     .remote_count = 1};

        check(weft_post(sender.ep, &write));
        check(weft_post(sender.ep, &flush));
    }
    while (sender.done[WEFT_FLUSH] < load)
        progress_both(&sender, &receiver);
    return each_verified(start, load);
}

double cancels(size_t load, const struct matching *matching)
{
    prepare(load);
    for (size_t i = 0; i < load; i++)
        receive_item(i, matching);
    double start = cpu_ns();

    for (size_t i = 0; i < load; i++)
        check(weft_cancel(receiver.ep, &arrived[shuffled[i]]));
    while (receiver.failed[WEFT_RECV] < load)
        check(weft_ep_progress(receiver.ep));
    return (cpu_ns() - start) / (double)load;
}

double claims(size_t load, const struct matching *matching)
{
    struct weft_message **claimed = map_memory(load * sizeof(void *), MAP_PRIVATE);

    prepare(load);
    for (size_t i = 0; i < load; i++) {
        send_item(i, matching);
        find_item(i, matching, &claimed[i]);
    }
    double start = cpu_ns();

    for (size_t i = 0; i < load; i++) {
        struct weft_request request = {.size = sizeof(request),
                                       .kind = WEFT_RECV,
                                       .flags = WEFT_TAGGED,
                                       .peer = to_sender,
                                       .iov = &(struct iovec){&arrived[shuffled[i]], 8},
                                       .iov_count = 1,
                                       .message = claimed[shuffled[i]]};

        check(weft_post(receiver.ep, &request));
    }
    settle_receives(load);
    return each_verified(start, load);
}
