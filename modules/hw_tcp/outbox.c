/* An outbox's memory. It is borrowed while there is something to keep, starts small, and grows only
 * with what is queued in it. */
#include "tcp.h"

#define GROWTH 4
/* Behind a full socket, more bytes wait better in the application's buffers than in a copy. */
#define BLOCKED_BYTES (32 * 1024)

struct outbox *outbox_borrow(struct connection *connection)
{
    struct outbox *outbox = pool_get(&connection->port->pool, sizeof(*outbox));

    if (!outbox)
        return NULL;
    memset(outbox, 0, offsetof(struct outbox, bytes));
    outbox->bytes = outbox->first_bytes;
    outbox->pieces = outbox->first_pieces;
    outbox->byte_capacity = FIRST_BYTES;
    outbox->piece_capacity = FIRST_PIECES;
    connection->outbox = outbox;
    outbox_mark_busy(connection); /* so that it is given back */
    return outbox;
}

static void *move(struct pool *pool, void *from, const void *first, size_t used, size_t size)
{
    void *to = pool_get(pool, size);

    if (!to)
        return NULL;
    memcpy(to, from, used);
    if (from != first)
        pool_put(pool, from);
    return to;
}

static bool grow_pieces(struct pool *pool, struct outbox *outbox)
{
    uint32_t capacity = GROWTH * outbox->piece_capacity;
    struct piece *pieces = capacity > MAX_PIECES ? NULL
                                                 : move(pool, outbox->pieces, outbox->first_pieces,
                                                        outbox->queued_pieces * sizeof(*pieces),
                                                        capacity * sizeof(*pieces));
    if (!pieces)
        return false;
    outbox->pieces = pieces;
    outbox->piece_capacity = capacity;
    return true;
}

static bool grow_bytes(struct pool *pool, struct outbox *outbox, size_t needed, size_t most)
{
    size_t capacity = (size_t)GROWTH * outbox->byte_capacity;

    capacity = capacity < needed ? needed : capacity > most ? most : capacity;
    uint8_t *bytes = move(pool, outbox->bytes, outbox->first_bytes, outbox->queued_bytes, capacity);
    if (!bytes)
        return false;
    outbox->bytes = bytes;
    outbox->byte_capacity = (uint32_t)capacity;
    return true;
}

bool outbox_grow(struct connection *connection, size_t bytes)
{
    struct tcp_port *port = connection->port;
    struct outbox *outbox = connection->outbox;
    size_t needed = outbox->queued_bytes + bytes;
    size_t most = connection->blocked && outbox->backlog
                      ? BLOCKED_BYTES
                      : port->host->batch_size + port->host->mtu + sizeof(struct request_frame);

    if (needed > outbox->byte_capacity &&
        (needed > most || !grow_bytes(&port->pool, outbox, needed, most)))
        return false;
    return outbox->queued_pieces < outbox->piece_capacity || grow_pieces(&port->pool, outbox);
}

void outbox_shrink(struct connection *connection)
{
    struct outbox *outbox = connection->outbox;

    if (outbox->bytes != outbox->first_bytes)
        pool_put(&connection->port->pool, outbox->bytes);
    if (outbox->pieces != outbox->first_pieces)
        pool_put(&connection->port->pool, outbox->pieces);
    outbox->bytes = outbox->first_bytes;
    outbox->pieces = outbox->first_pieces;
    outbox->byte_capacity = FIRST_BYTES;
    outbox->piece_capacity = FIRST_PIECES;
}

void outbox_give_back(struct connection *connection)
{
    outbox_shrink(connection);
    pool_put(&connection->port->pool, connection->outbox);
    connection->outbox = NULL;
}
