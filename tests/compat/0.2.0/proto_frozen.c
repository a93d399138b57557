/* proto_frozen: carries a message of any size, one window at a time.
 *
 *     sender                     receiver
 *     OFFER, first bytes   -->   a receive matches
 *                          <--   GRANT: send up to this offset
 *     DATA, DATA, ...      -->   and so on, until all is there
 *
 * Weft encodes and checks the packets, keeps messages in order, matches them, truncates, retries,
 * and cleans up after a lost peer. See weft-module(7). */
#include <stdlib.h>
#include <weft/protocol.h>

/* Indexes into types[] below. Weft assigns the numbers that go on the wire. */
enum {
    OFFER,
    OFFER_TAGGED,
    GRANT,
    DATA,
};

/* The module's options, read once for each context. */
struct settings {
    uint64_t window;
};

/* What either end keeps for one message. */
struct transfer {
    uint64_t granted; /* the offset up to which bytes may flow */
};

/* Sends as much of the buffer, from op->done up to `end`, as fits one packet. */
static int send_bytes(struct weft_module *self, struct weft_op *op, unsigned type, uint64_t end)
{
    struct weft_outgoing packet = {
        .type = weft_packet_number(self, type),
        .offset = op->done,
        .length = end - op->done,
    };
    int64_t sent = weft_op_send(op, &packet);

    if (sent < 0)
        return (int)sent;
    op->done += sent;
    return WEFT_OK;
}

/* ---- The sender ---- */

/* The sender's driver: after WEFT_ERR_AGAIN, Weft calls it again once there is room. */
static int send_granted(struct weft_module *self, struct weft_op *op)
{
    const struct transfer *transfer = weft_op_state(op, send_granted);

    while (op->done < transfer->granted) {
        int status = send_bytes(self, op, DATA, transfer->granted);

        if (status < 0)
            return status;
    }
    return op->done == op->length ? WEFT_DONE : WEFT_POSTED;
}

static int send_offer(struct weft_module *self, struct weft_op *op)
{
    int status = send_bytes(self, op, op->flags & WEFT_TAGGED ? OFFER_TAGGED : OFFER, op->length);

    if (status < 0)
        return status;
    weft_op_drive(op, self, send_granted);
    return send_granted(self, op);
}

static int receive_grant(struct weft_module *self, struct weft_op *op,
                         const struct weft_packet *packet)
{
    struct transfer *transfer = weft_op_state(op, send_granted);
    uint64_t granted = packet->own[0];

    /* A peer can name any operation, and Weft cannot check a field that only we understand. */
    if (!transfer)
        return WEFT_STRAY;
    if (granted <= op->done || granted > op->length)
        return weft_fail(WEFT_ERR_PROTOCOL, "the peer granted bytes that are not outstanding");
    transfer->granted = granted;
    return send_granted(self, op);
}

/* ---- The receiver ---- */

/* The receiver's driver. Packets may arrive in any order, so it goes by the count of bytes. */
static int grant_more(struct weft_module *self, struct weft_op *op)
{
    const struct settings *settings = self->state;
    struct transfer *transfer = weft_op_state(op, grant_more);
    uint64_t left = op->length - op->done;

    if (left == 0)
        return WEFT_DONE;
    if (op->done < transfer->granted)
        return WEFT_POSTED;

    uint64_t granted = op->done + (left < settings->window ? left : settings->window);
    struct weft_outgoing packet = {.type = weft_packet_number(self, GRANT), .own = {granted}};
    int64_t sent = weft_op_send(op, &packet);

    if (sent < 0)
        return (int)sent;
    transfer->granted = granted;
    return WEFT_POSTED;
}

static int receive_data(struct weft_module *self, struct weft_op *op,
                        const struct weft_packet *packet)
{
    if (!weft_op_state(op, grant_more))
        return WEFT_STRAY;

    int status = weft_op_store(op, packet->offset, packet->payload, packet->payload_length);

    return status < 0 ? status : grant_more(self, op);
}

static int receive_offer(struct weft_module *self, struct weft_op *op,
                         const struct weft_packet *packet)
{
    weft_op_drive(op, self, grant_more);
    return receive_data(self, op, packet);
}

/* ---- What the module declares ---- */

/* A field is a name, an offset, a size and a role. Bytes 0 to 3 of a packet are Weft's. */
static const struct weft_packet_type types[] = {
    [OFFER] = {.name = "FROZEN_OFFER",
               .header_size = 20,
               .packet_class = WEFT_PACKET_MESSAGE,
               .flags = WEFT_PACKET_RECEIPT, /* makes WEFT_DELIVERY work */
               .receive = receive_offer,
               .fields = {{"msg_id", 4, 4, WEFT_FIELD_MSG_ID},
                          {"length", 8, 8, WEFT_FIELD_LENGTH},
                          {"send_id", 16, 4, WEFT_FIELD_SENDER_OP}}},
    [OFFER_TAGGED] = {.name = "FROZEN_OFFER_TAGGED",
                      .header_size = 28,
                      .packet_class = WEFT_PACKET_MESSAGE,
                      .flags = WEFT_PACKET_RECEIPT,
                      .receive = receive_offer,
                      .fields = {{"msg_id", 4, 4, WEFT_FIELD_MSG_ID},
                                 {"length", 8, 8, WEFT_FIELD_LENGTH},
                                 {"send_id", 16, 4, WEFT_FIELD_SENDER_OP},
                                 {"tag", 20, 8, WEFT_FIELD_TAG}}},
    [GRANT] = {.name = "FROZEN_GRANT",
               .header_size = 20,
               .packet_class = WEFT_PACKET_REPLY,
               .receive = receive_grant,
               .fields = {{"send_id", 4, 4, WEFT_FIELD_RECEIVER_OP},
                          {"granted", 8, 8, WEFT_FIELD_OWN},
                          {"recv_id", 16, 4, WEFT_FIELD_SENDER_OP}}},
    [DATA] = {.name = "FROZEN_DATA",
              .header_size = 16,
              .packet_class = WEFT_PACKET_REPLY,
              .receive = receive_data,
              .fields = {{"recv_id", 4, 4, WEFT_FIELD_RECEIVER_OP},
                         {"offset", 8, 8, WEFT_FIELD_OFFSET}}},
    {0},
};

static const struct weft_route routes[] = {
    {
        .name = "frozen",
        .help = "A message of any size, one window at a time",
        .kind = WEFT_SEND,
        .flags = WEFT_ROUTE_INSISTS, /* a peer without the module is a counted fallback */
        .priority = 100,             /* above the bundled routes */
        .fallback = "eager, longcts",
        .start = send_offer,
    },
    {0},
};

static const struct weft_option options[] = {
    {"window", WEFT_OPTION_SIZE, "256K", "Bytes that a receiver grants at a time", .min = 1},
    {0},
};

static int start(struct weft_module *self)
{
    struct settings *settings = malloc(sizeof(*settings));

    if (!settings)
        return weft_fail(WEFT_ERR_NO_MEMORY, "no memory for the settings");
    settings->window = weft_option_number(self, "window");
    self->state = settings;
    return WEFT_OK;
}

static void stop(struct weft_module *self)
{
    free(self->state);
}

static const struct weft_protocol protocol = WEFT_PROTOCOL(.types = types, .routes = routes);

WEFT_MODULE(.name = "proto_frozen", .help = "Messages in windows that the receiver grants",
            .wire_version = 1, .options = options, .start = start, .stop = stop,
            .protocol = &protocol)
