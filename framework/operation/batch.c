#include "batch.h"
#include "base/bytes.h"

/* The window bounds a turn of progress, and what still moves after a cancel. */
#define MAX_PIECES 64
#define WINDOW_BYTES (8U << 20)
#define PIECE_BYTES (2U << 20)
/* Sharing a packet costs a block two more copies, so only small ones gain. */
#define MAX_PACKED_BLOCK 4096
#define MAX_PACKED_BYTES (64U << 10)

/* It is its operation's scratch. */
struct batch {
    struct op *op;
    struct list node;
    uint8_t *buffer;
    struct weft_remote remote;
    struct op *pieces[MAX_PIECES];
    uint64_t bytes_out;
    struct weft_block *next, *end; /* what has yet to be started */
    struct weft_block blocks[];
};

/* The `copy` of a piece whose route takes blocks. */
struct packed {
    size_t count;
    struct weft_block blocks[];
};

size_t weft_op_blocks(const struct weft_op *public, const struct weft_block **blocks)
{
    const struct op *op = (const struct op *)public;
    const struct packed *packed = op_is_packed(op) ? op->copy : NULL;

    *blocks = packed ? packed->blocks : NULL;
    return packed ? packed->count : 0;
}

static void merge_blocks(struct batch *batch, const struct weft_block *given, size_t count)
{
    struct weft_block *end = batch->blocks;

    for (const struct weft_block *block = given; block < given + count; block++) {
        if (end > batch->blocks && end[-1].local + end[-1].length == block->local &&
            end[-1].remote + end[-1].length == block->remote)
            end[-1].length += block->length;
        else if (block->length)
            *end++ = *block;
    }
    batch->next = batch->blocks;
    batch->end = end;
}

int batch_start(struct peer *peer, const struct weft_batch *request, uint64_t length)
{
    struct operations *operations = operations_of(peer);
    struct op *op =
        op_open(operations, peer, request->kind, false, request->flags, request->context);
    size_t size = sizeof(struct batch) + request->block_count * sizeof(struct weft_block);
    struct batch *batch = op ? weft_op_scratch(&op->public, size) : NULL;

    if (!batch) {
        if (op)
            op_release(op);
        return WEFT_ERR_NO_MEMORY;
    }
    *batch = (struct batch){.op = op, .buffer = request->buffer, .remote = request->remote};
    merge_blocks(batch, request->blocks, request->block_count);
    list_append(&operations->batches, &batch->node);
    op->marks |= OP_BATCH;
    op->public.length = op->public.capacity = length;
    op->tag = request->flags & WEFT_TAGGED ? request->tag : 0;
    op->data = request->flags & WEFT_DATA ? request->data : 0;
    send_submit(op);
    return WEFT_OK;
}

/* ---- Cutting pieces ---- */

/* The next few blocks, as ranges that any route and any peer takes. */
static void cut_ranges(struct batch *batch, struct op *piece)
{
    struct weft_op *public = &piece->public;
    struct iovec iov[WEFT_MAX_REMOTE];
    uint8_t count = 0;

    for (; count < WEFT_MAX_REMOTE && batch->next < batch->end && public->length < PIECE_BYTES;
         count++) {
        struct weft_block *block = batch->next;
        uint64_t length = min_u64(block->length, PIECE_BYTES - public->length);

        iov[count] = (struct iovec){batch->buffer + block->local, length};
        public->remote[count] =
            (struct weft_remote){batch->remote.address + block->remote, length, batch->remote.key};
        public->length += length;
        *block = (struct weft_block){block->local + length, block->remote + length,
                                     block->length - length};
        batch->next += !block->length;
    }
    public->remote_count = count;
    op_set_buffer(piece, iov, count);
}

/* How many of the next blocks are small, and fit one packet together. */
static size_t count_packable(const struct batch *batch)
{
    uint64_t room = min_u64(link_mtu(batch->op->peer) - MAX_PACKET_HEADERS, MAX_PACKED_BYTES);
    const struct weft_block *block = batch->next;

    for (; block < batch->end && block->length <= MAX_PACKED_BLOCK &&
           block->length + WEFT_BLOCK_OVERHEAD <= room;
         block++)
        room -= block->length + WEFT_BLOCK_OVERHEAD;
    return (size_t)(block - batch->next);
}

/* Its buffer and its one range reach from the start of the batch's to the furthest block. */
static bool cut_packed(struct batch *batch, struct op *piece, size_t count)
{
    struct packed *packed = piece->copy =
        pool_get(&piece->owner->station.pool, sizeof(*packed) + count * sizeof(*batch->next));
    uint64_t local_end = 0, remote_end = 0;

    if (!packed)
        return false;
    for (packed->count = 0; packed->count < count; packed->count++) {
        struct weft_block block = packed->blocks[packed->count] = *batch->next++;

        local_end = max_u64(local_end, block.local + block.length);
        remote_end = max_u64(remote_end, block.remote + block.length);
        piece->public.length += block.length;
    }
    piece->public.remote[0] =
        (struct weft_remote){batch->remote.address, remote_end, batch->remote.key};
    piece->public.remote_count = 1;
    op_set_buffer(piece, &(struct iovec){batch->buffer, local_end}, 1);
    return true;
}

static const struct route *find_packing_route(struct op *op)
{
    const struct table *table = op->peer->session.table;
    const struct weft_config *config = table->plan->config;
    char reason[REASON_SIZE] = "";

    for (unsigned i = 0; i < config->route_count; i++) {
        const struct weft_route *route = config->routes[i].route;

        if (route->kind == op->public.kind && (route->flags & WEFT_ROUTE_TAKES_BLOCKS) &&
            config->routes[i].on[table->terms.hardware].enabled &&
            select_able(config, &table->terms, i, 1, 0, reason))
            return &table->plan->routes[i];
    }
    if (reason[0] && first_time(op->owner, TOLD_UNPACKED))
        log_write(op->owner->station.context->log, WEFT_LOG_NOTICE,
                  "small blocks for peer %s travel only %d to a packet: %s. Give both sides the "
                  "same release and weft.protocols",
                  op->peer->who.name, WEFT_MAX_REMOTE, reason);
    return NULL;
}

static bool can_start_piece(const struct batch *batch)
{
    const struct op *op = batch->op;

    return batch->next < batch->end && op->awaited < MAX_PIECES && !op->status && op->peer->link;
}

/* Starts the next piece, and takes its length off the allowance. */
static int start_piece(struct batch *batch, int64_t *allowance)
{
    struct op *op = batch->op, **slot = batch->pieces;
    size_t packable = count_packable(batch);
    const struct route *route = packable > WEFT_MAX_REMOTE ? find_packing_route(op) : NULL;

    while (*slot)
        slot++;

    struct op *piece = op_open(op->owner, op->peer, op->public.kind, false, WEFT_DELIVERY, slot);

    if (!piece)
        return WEFT_ERR_NO_MEMORY;
    if (!route) {
        cut_ranges(batch, piece);
    } else if (!cut_packed(batch, piece, packable)) {
        op_release(piece);
        return WEFT_ERR_NO_MEMORY;
    }
    *slot = piece;
    *allowance -= (int64_t)piece->public.length + MESSAGE_COST;
    batch->bytes_out += piece->public.length;
    op->awaited++;
    op->owner->room++; /* the batch has counted for them all */
    piece->marks |= OP_PIECE;
    piece->parent = op;
    piece->traits = op_traits(piece);
    if (can_start_piece(batch) && *allowance > 0)
        piece->public.flags |= WEFT_MORE;
    send_piece(piece, route);
    return WEFT_OK;
}

/* ---- Its course ---- */

/* It takes the batch's place among the endpoint's operations. */
static int send_notice(struct op *op)
{
    uint32_t flags = WEFT_INJECT | (op->public.flags & (WEFT_TAGGED | WEFT_DATA));
    struct op *notice = op_open(op->owner, op->peer, WEFT_SEND, false, flags, NULL);

    if (!notice)
        return WEFT_ERR_NO_MEMORY;
    notice->tag = op->tag;
    notice->data = op->data;
    notice->traits = op_traits(notice);
    send_submit(notice);
    return WEFT_DONE;
}

int batch_drive(struct weft_module *unused, struct weft_op *public)
{
    struct op *op = op_of(public);
    struct batch *batch = op->scratch;
    int64_t allowance = WINDOW_BYTES - (int64_t)batch->bytes_out;
    int status = WEFT_OK;

    /* Held like a piece, lest one that fails at once end the batch under this step. */
    op->tickets++;
    while (!status && allowance > 0 && can_start_piece(batch))
        status = start_piece(batch, &allowance);
    op->tickets--;
    if (status)
        return status;
    if (op->awaited || op->status)
        return WEFT_POSTED;
    if (batch->next < batch->end)
        return op->peer->link ? weft_op_pause(public, 0) : WEFT_ERR_AGAIN;
    return public->flags & WEFT_TAGGED ? send_notice(op) : WEFT_DONE;
}

void batch_note_end(struct op *op)
{
    if (op->marks & OP_BATCH) {
        list_remove(&((struct batch *)op->scratch)->node);
        return;
    }

    struct op *whole = op->parent;
    struct batch *batch = whole->scratch;

    *(struct op **)op->context = NULL;
    batch->bytes_out -= op->public.length;
    op->owner->room--;
    if (op->status && !whole->status) {
        whole->vendor_code = op->vendor_code;
        op_fail(whole, weft_fail(op->status, "%s", op->cause ? op->cause : "a block failed"));
    }
    /* It goes on in the next turn of progress, with room for many pieces at once. */
    if (!whole->status && list_empty(&whole->queue) && whole->awaited <= MAX_PIECES / 2 &&
        batch->bytes_out <= WINDOW_BYTES / 2)
        weft_op_pause(&whole->public, 0);
}

bool batch_cancel(struct operations *operations, const void *context)
{
    weft_list_each (node, &operations->batches) {
        struct batch *batch = container_of(node, struct batch, node);
        struct op *op = batch->op;

        if (op->context != context || op->status)
            continue;
        op->awaited++;
        op_fail(op, weft_fail(WEFT_ERR_CANCELED, "it was canceled"));
        /* A write that has left must be seen to land, or it could do so after the completion. */
        for (unsigned i = 0; i < MAX_PIECES && op->public.kind == WEFT_READ; i++) {
            if (batch->pieces[i])
                op_fail(batch->pieces[i], weft_fail(WEFT_ERR_CANCELED, "it was canceled"));
        }
        op->awaited--;
        op_settle(op);
        return true;
    }
    return false;
}
