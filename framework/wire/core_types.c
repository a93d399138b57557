/* The layouts of the core's own packets. */
#include "wire.h"

// clang-format off
static const struct weft_packet_type own_types[] = {
    {"HANDSHAKE", TYPE_HANDSHAKE, 8, .fields = {
        {"nextra_p3",  4, 4, WEFT_FIELD_OWN}}},
    {"RECEIPT", TYPE_RECEIPT, 16, .fields = {
        {"send_id",    4, 4, WEFT_FIELD_RECEIVER_OP},
        {"msg_id",     8, 4, WEFT_FIELD_MSG_ID},
        {"connid",    12, 4, WEFT_FIELD_CONNID}}},
    {"ROSTER", TYPE_ROSTER, 24, .fields = {
        {"epoch",      4, 4, WEFT_FIELD_OWN},
        {"connid",    12, 4, WEFT_FIELD_CONNID},
        {"features",  16, 8, WEFT_FIELD_OWN}}},
    {"REJECT", TYPE_REJECT, 16, .fields = {
        {"error",      8, 4, WEFT_FIELD_OWN},
        {"id",         4, 4, WEFT_FIELD_OWN},
        {"connid",    12, 4, WEFT_FIELD_CONNID}}},
    {"ABANDON", TYPE_ABANDON, 16, .fields = {
        {"msg_id",     4, 4, WEFT_FIELD_MSG_ID},
        {"error",      8, 4, WEFT_FIELD_OWN},
        {"connid",    12, 4, WEFT_FIELD_CONNID}}},
    {"THROTTLE", TYPE_THROTTLE, 16, .fields = {
        {"turn",       4, 4, WEFT_FIELD_OWN},
        {"connid",    12, 4, WEFT_FIELD_CONNID}}},
    {"CREDIT", TYPE_CREDIT, 16, .fields = {
        {"total",      4, 8, WEFT_FIELD_OWN},
        {"connid",    12, 4, WEFT_FIELD_CONNID}}},
    WEFT_MESSAGE_TYPES("ANNOUNCE", TYPE_ANNOUNCE, 24, 0, NULL,
        {"msg_id",     4, 4, WEFT_FIELD_MSG_ID},
        {"msg_length", 8, 8, WEFT_FIELD_LENGTH},
        {"send_id",   16, 4, WEFT_FIELD_SENDER_OP}),
    {"MATCHED", TYPE_MATCHED, 16, .fields = {
        {"send_id",    4, 4, WEFT_FIELD_RECEIVER_OP},
        {"connid",    12, 4, WEFT_FIELD_CONNID}}},
    {"FRAME", TYPE_FRAME, FRAME_SIZE, .fields = {
        {"number",     4, 4, WEFT_FIELD_OWN},
        {"received",   8, 4, WEFT_FIELD_OWN},
        {"epoch",     12, 4, WEFT_FIELD_OWN}}},
    {"SYNC", TYPE_SYNC, 32, .fields = {
        {"epoch",     16, 8, WEFT_FIELD_OWN},
        {"received",   4, 4, WEFT_FIELD_OWN},
        {"next",       8, 4, WEFT_FIELD_OWN},
        {"bare_sent", 24, 4, WEFT_FIELD_OWN},
        {"connid",    12, 4, WEFT_FIELD_CONNID}}},
    {"GOODBYE", TYPE_GOODBYE, 16, .fields = {
        {"next_id",    4, 4, WEFT_FIELD_OWN},
        {"awaited_id", 8, 4, WEFT_FIELD_OWN},
        {"connid",    12, 4, WEFT_FIELD_CONNID}}},
    {"WRITTEN", TYPE_WRITTEN, 24, .fields = {
        {"immediate",  4, 4, WEFT_FIELD_OWN},
        {"error",      8, 4, WEFT_FIELD_OWN},
        {"length",    16, 8, WEFT_FIELD_OWN},
        {"connid",    12, 4, WEFT_FIELD_CONNID}}},
    {"RAIL", TYPE_RAIL, 24, .fields = {
        {"hardware",   4, 4, WEFT_FIELD_OWN},
        {"rail",       8, 4, WEFT_FIELD_OWN},
        {"device",    16, 4, WEFT_FIELD_OWN},
        {"partner",   20, 4, WEFT_FIELD_OWN},
        {"connid",    12, 4, WEFT_FIELD_CONNID}}},
    {"KEYS", TYPE_KEYS, 32, .fields = {
        {"hardware",   4, 4, WEFT_FIELD_OWN},
        {"key",       16, 8, WEFT_FIELD_OWN},
        {"known",     24, 8, WEFT_FIELD_OWN},
        {"connid",    12, 4, WEFT_FIELD_CONNID}}},
    {"PING", TYPE_PING, 40, .fields = {
        {"rail",       4, 4, WEFT_FIELD_OWN},
        {"mark",      16, 8, WEFT_FIELD_OWN},
        {"sent",      24, 8, WEFT_FIELD_OWN},
        {"received",  32, 8, WEFT_FIELD_OWN},
        {"connid",    12, 4, WEFT_FIELD_CONNID}}},
};
// clang-format on

static const struct weft_packet_type empty_write = {
    "WRITE", TYPE_EMPTY_WRITE, 8, WEFT_PACKET_WRITE,
    .fields = {{"rma_iov_count", 4, 4, WEFT_FIELD_REMOTE_COUNT}}};

/* v4's requests that take a msg_id. Whoever owns them, each must use its id up. */
static const uint8_t numbered_requests[] = {64,  65,  66,  67,  68,  69,  74,  75,  76,  128,
                                            129, 133, 134, 135, 136, 137, 138, 141, 145, 146};
static const struct weft_packet_type numbered_request = {
    "REQUEST", 0, 8, WEFT_PACKET_MESSAGE, .fields = {{"msg_id", 4, 4, WEFT_FIELD_MSG_ID}}};

void wire_core_types(struct packet_type types[UINT8_MAX + 1])
{
    for (size_t i = 0; i < sizeof(own_types) / sizeof(*own_types); i++)
        wire_type_init(&types[own_types[i].number], &own_types[i], NULL);
    for (size_t i = 0; i < sizeof(numbered_requests); i++) {
        wire_type_init(&types[numbered_requests[i]], &numbered_request, NULL);
        types[numbered_requests[i]].orphan = true;
    }
    wire_type_init(&types[TYPE_EMPTY_WRITE], &empty_write, NULL);
    types[TYPE_EMPTY_WRITE].orphan = true;
}
