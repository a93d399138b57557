/* Each captured packet decodes to what went into it. The expected values come from the capture
 * file's comments, never from the packet's headers. */
#include "captures.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <weft/inspect.h>

SUITE(decoding);

#define TAG 0x1122334455667788
#define DATA 0xa1b2c3d4
#define OPERAND 0x0102030405060708
#define OLD_VALUE 0x1000
#define REMOTE_ADDRESS 0x10b000001000
#define SOURCE_ADDRESS 0x10a000000000
#define LARGEST_GRANT (32 * (8928 - 32))
#define RUNT_LENGTH 16384
#define RANGE_SIZE 24

#define LONG "msg_length send_id "
#define RTA "msg_id rma_iov_count datatype op "

/* What v4 puts in each type's fixed header. Tagged messages add a tag. */
static const struct layout {
    uint8_t first, last;
    const char *name, *fields;
} layouts[] = {
    {3, 3, "CTS", "send_id recv_id recv_length"},
    {4, 4, "CTSDATA", "recv_id seg_length seg_offset"},
    {5, 5, "READRSP", "recv_id send_id seg_length"},
    {7, 7, "EOR", "send_id recv_id"},
    {8, 8, "ATOMRSP", "recv_id seg_length"},
    {9, 9, "HANDSHAKE", "nextra_p3 features weft"},
    {10, 10, "RECEIPT", "send_id msg_id"},
    {11, 11, "READ_NACK", "send_id recv_id"},
    {64, 65, "EAGER_", "msg_id"},
    {66, 67, "MEDIUM_", "msg_id msg_length seg_offset"},
    {68, 69, "LONGCTS_", LONG "msg_id credit_request"},
    {70, 70, "EAGER_RTW", "rma_iov_count"},
    {71, 71, "LONGCTS_RTW", LONG "rma_iov_count credit_request"},
    {72, 72, "SHORT_RTR", "rma_iov_count msg_length recv_id recv_length"},
    {73, 73, "LONGCTS_RTR", "rma_iov_count msg_length recv_id recv_length"},
    {74, 74, "WRITE_RTA", RTA},
    {75, 75, "FETCH_RTA", RTA "recv_id"},
    {76, 76, "COMPARE_RTA", RTA "recv_id"},
    {128, 129, "LONGREAD_", LONG "msg_id read_iov_count"},
    {130, 130, "LONGREAD_RTW", LONG "rma_iov_count read_iov_count"},
    {133, 134, "DC_EAGER_", "msg_id send_id"},
    {135, 136, "DC_MEDIUM_", "msg_id send_id msg_length seg_offset"},
    {137, 138, "DC_LONGCTS_", LONG "msg_id credit_request"},
    {139, 139, "DC_EAGER_RTW", "rma_iov_count send_id"},
    {140, 140, "DC_LONGCTS_RTW", LONG "rma_iov_count credit_request"},
    {141, 141, "DC_WRITE_RTA", RTA "send_id"},
    {145, 146, "RUNTREAD_", LONG "msg_id read_iov_count seg_offset runt_length"},
};

/* One packet under examination. */
struct exam {
    const struct capture *capture;
    const struct layout *layout;
    const struct endpoint *sender;
    uint64_t moved; /* of the operation's bytes, by earlier packets */
    size_t payload;
    char text[1024]; /* its description, from which each field is struck once it is checked */
};

static bool says(const struct exam *exam, const char *words)
{
    return strstr(exam->capture->scenario, words) != NULL;
}

static bool is(const struct exam *exam, const char *name)
{
    return strstr(exam->layout->name, name) != NULL;
}

static bool asks_for_handshake(const struct exam *exam)
{
    return is(exam, "EAGER_RTW") && says(exam, " send, ");
}

static uint64_t stated_length(const struct exam *exam)
{
    const char *inputs = strchr(exam->capture->scenario, ':');
    return says(exam, "FI_UINT64") ? 8 : strtoull(strpbrk(inputs, "0123456789"), NULL, 10);
}

static uint64_t stated_features(const struct capture *capture)
{
    const bool emulated = strstr(capture->pair, "no RDMA");
    uint64_t features = 1 << 1 | 1 << 3 | 1 << 4 | !emulated;
    features |= strstr(capture->pair, "zero-copy") ? 1 << 2 : 0;
    features |= strstr(capture->pair, "unsolicited") ? 1 << 5 | 1 << 8 : 0;
    return features | (strcmp(capture->version, "2.6") == 0 ? 1 << 6 : 0);
}

static uint64_t stated_id(const struct exam *exam, bool of_sending_side)
{
    const bool a_sends =
        !says(exam, ": read of") && !says(exam, "old value") && !says(exam, "FI_ATOMIC_READ");
    return !exam->capture->after_unmatched_sends ? 0 : of_sending_side == a_sends ? 4 : 5;
}

static uint64_t stated_value(const struct exam *exam, const char *field)
{
    const uint64_t left = stated_length(exam) - exam->moved;
    const char *op = strchr(exam->capture->scenario, '(');
    const struct {
        const char *field;
        uint64_t value;
    } values[] = {
        {"msg_id", exam->capture->msg_id},
        {"msg_length", stated_length(exam)},
        {"seg_offset", exam->moved},
        {"seg_length", exam->payload},
        {"send_id", stated_id(exam, true)},
        {"recv_id", stated_id(exam, false)},
        {"recv_length", left < LARGEST_GRANT ? left : LARGEST_GRANT},
        {"credit_request", 32},
        {"runt_length", RUNT_LENGTH},
        {"read_iov_count", says(exam, "two source iovs") ? 2 : 1},
        {"rma_iov_count", asks_for_handshake(exam) ? 0 : 1 + says(exam, "two remote iovs")},
        {"datatype", WEFT_UINT64},
        {"op", op ? strtoull(op + 1, NULL, 10) : 0},
        {"nextra_p3", 4},
        {"features", stated_features(exam->capture)},
        {"weft", 0},
    };
    size_t i = 0;
    while (strcmp(values[i].field, field) != 0)
        require(++i < COUNT(values), "%s", field);
    return values[i].value;
}

/* ---- Headers ---- */

/* Strikes the first field of this name from the description, and returns its value. */
static const char *strike(struct exam *exam, const char *field)
{
    static char value[128];
    char mark[40];
    snprintf(mark, sizeof(mark), " %s=", field);
    char *at = strstr(exam->text, mark);
    require(at, "no %s in %s", field, exam->text);

    char *start = at + strlen(mark), *end = start + strcspn(start, " ");
    snprintf(value, sizeof(value), "%.*s", (int)(end - start), start);
    memmove(at, end, strlen(end) + 1);
    return value;
}

static void expect(struct exam *exam, const char *field, uint64_t stated)
{
    const uint64_t decoded = strtoull(strike(exam, field), NULL, 0);
    require(decoded == stated, "%s is %" PRIu64 ", not %" PRIu64, field, decoded, stated);
}

static void check_fixed_header(struct exam *exam)
{
    char fields[128], *rest;
    snprintf(fields, sizeof(fields), "%s", exam->layout->fields);
    for (char *field = strtok_r(fields, " ", &rest); field; field = strtok_r(NULL, " ", &rest))
        if (is(exam, "RECEIPT") && !says(exam, " send, ") && strcmp(field, "msg_id") == 0)
            strike(exam, field); /* stale */
        else
            expect(exam, field, stated_value(exam, field));
}

/* Returns the flags that go with what it found. */
static unsigned check_request(struct exam *exam)
{
    const bool message = exam->layout->first != exam->layout->last;
    const bool data = says(exam, "cq data D"), tagged = says(exam, "tag T");
    const bool continued = message && is(exam, "LONGCTS") && says(exam, "b's buffer cannot");
    const uint64_t ranges = message ? 0 : stated_value(exam, "rma_iov_count");

    if (tagged)
        expect(exam, "tag", TAG);
    if (data)
        expect(exam, "data", DATA);
    for (uint64_t i = 0; i < ranges; i++) {
        const uint64_t length = stated_length(exam) / ranges;
        char range[80];
        snprintf(range, sizeof(range), "%#" PRIx64 ":%" PRIu64 ":%#" PRIx64,
                 REMOTE_ADDRESS + i * length, length, exam->capture->b.key);
        require_text(range, strike(exam, "rma_iov"));
    }
    return data * 0x2 | message * 0x4 | tagged * 0x8 | is(exam, "RTA") * 0x20 | continued * 0x2000;
}

static unsigned check_handshake(struct exam *exam)
{
    const char *pair = exam->capture->pair;
    const bool host_id = strstr(pair, "host id"), version = exam->capture->version[0] == '2';
    if (host_id)
        expect(exam, "host_id", 0x123456789abcdef0);
    if (version)
        expect(exam, "device_version", strtoull(strstr(pair, "part ") + 5, NULL, 0));
    return host_id * 0x1 | version * 0x2;
}

static void check_headers(struct exam *exam)
{
    unsigned flags = is(exam, "HANDSHAKE")       ? check_handshake(exam)
                     : exam->layout->first >= 64 ? check_request(exam)
                                                 : 0;
    if (exam->layout->first == 3 && says(exam, ": read of"))
        flags |= 0x80;
    if (strstr(exam->text, " raw_address=")) {
        require(strcmp(strike(exam, "raw_address") + 2, exam->sender->raw_address) == 0);
        flags |= 0x1;
    } else {
        expect(exam, "connid", exam->sender->connid);
        flags |= 0x8000;
    }
    expect(exam, "flags", flags);
    check_fixed_header(exam);
    require(!strchr(exam->text, '='), "a field is left over: %s", exam->text);
    require(strncmp(exam->text, exam->layout->name, strlen(exam->layout->name)) == 0,
            "it is called %s", exam->text);
}

/* ---- Payloads ---- */

static uint64_t word_at(const uint8_t *bytes)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof(word));
    return word;
}

static void check_atomic_payload(const struct exam *exam, const uint8_t *payload)
{
    require_eq(exam->payload, is(exam, "COMPARE") ? 16 : 8);
    require_eq(word_at(payload), is(exam, "ATOMRSP") ? OLD_VALUE : OPERAND);
    require(!is(exam, "COMPARE") || word_at(payload + 8) == OLD_VALUE);
}

/* Returns their size. */
static size_t check_source_ranges(const struct exam *exam, const uint8_t *payload)
{
    if (!strstr(exam->layout->fields, "read_iov_count"))
        return 0;
    const uint64_t count = stated_value(exam, "read_iov_count"), each = stated_length(exam) / count;
    for (uint64_t i = 0; i < count; i++, payload += RANGE_SIZE) {
        require_eq(word_at(payload), SOURCE_ADDRESS + i * each);
        require_eq(word_at(payload + 8), each);
        require_eq(word_at(payload + 16), exam->capture->a.key);
    }
    return count * RANGE_SIZE;
}

/* Returns how many of the operation's bytes the packet moves. */
static size_t check_payload(const struct exam *exam)
{
    const struct capture *capture = exam->capture;
    const uint8_t *payload = capture->bytes + capture->length - exam->payload;
    if (is(exam, "RTA") || is(exam, "ATOMRSP")) {
        check_atomic_payload(exam, payload);
        return is(exam, "RTA") ? 8 : 0;
    }
    const size_t ranges = check_source_ranges(exam, payload);
    for (size_t i = 0; payload + ranges + i < capture->bytes + capture->captured; i++)
        require_eq(payload[ranges + i], (exam->moved + i) % 251);
    return exam->payload - ranges;
}

/* What the packets did not carry, the device read. */
static void check_total(const struct exam *exam)
{
    const bool device_read = is(exam, "EOR");
    require_eq(exam->moved, !device_read ? stated_length(exam) : says(exam, "runt") * RUNT_LENGTH);
}

TEST(decoding, every_captured_packet_gives_back_its_inputs)
{
    struct weft_context *context = node_open(NULL)->context;
    const struct capture *captures = captures_read();
    struct exam exam = {0};
    for (const struct capture *capture = captures; capture < captures + CAPTURE_COUNT; capture++) {
        test_case("packet %td: %s %s", capture - captures, capture->version, capture->scenario);
        exam.capture = capture;
        exam.sender = capture->from_a ? &capture->a : &capture->b;
        exam.moved = (capture->starts_scenario ? 0 : exam.moved) + capture->elided;
        for (exam.layout = layouts; exam.layout->last < capture->bytes[0];)
            require(++exam.layout < layouts + COUNT(layouts));

        require_ok(weft_packet_describe(context, capture->bytes, capture->captured, capture->length,
                                        exam.text, sizeof(exam.text)));
        exam.payload = strtoull(strike(&exam, "payload"), NULL, 10);
        check_headers(&exam);
        exam.moved += check_payload(&exam);
        if (capture + 1 == captures + CAPTURE_COUNT || capture[1].starts_scenario)
            check_total(&exam);
    }
}
