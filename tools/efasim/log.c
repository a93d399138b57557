/* `--log FILE`: a line for each request, in the order in which the fabric ran them. */
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "sim.h"

/* Enough for the type, version and flags of an EFA RDM packet, and the word after them. */
#define HEAD_BYTES 8

static const char *operation_name(const struct request *request)
{
    if (request->operation == OP_READ)
        return "read";
    if (request->operation == OP_WRITE)
        return request->has_immediate ? "write-imm" : "write";
    return request->has_immediate ? "send-imm" : "send";
}

/* Only for a send that has just succeeded, which proves its memory readable. */
static void format_head(const struct qp *qp, const struct request *request, char *text)
{
    const uint8_t *bytes = request->inline_data;
    size_t length = request->length;
    uint64_t address;

    if (!request->is_inline) {
        if (!length || region_resolve(shared_qp(qp)->pd, &request->sges[0], 0, &address))
            return;
        bytes = (const uint8_t *)address;
        length = request->sges[0].length;
    }
    for (size_t i = 0; i < length && i < HEAD_BYTES; i++)
        snprintf(text + 2 * i, 3, "%02x", bytes[i]);
}

void log_request(const struct qp *qp, const struct request *request, struct outcome outcome)
{
    char line[256], head[2 * HEAD_BYTES + 1] = "-";

    if (!self.fabric->log_path[0])
        return;
    if (request->operation == OP_SEND && outcome.status == STATUS_OK)
        format_head(qp, request, head);

    int length =
        snprintf(line, sizeof(line),
                 DEVICE_NAME_PREFIX "%u:%u " DEVICE_NAME_PREFIX "%u:%u %s %" PRIu64 " %u %s\n",
                 shared_qp(qp)->device, shared_qp(qp)->number, request->device, request->qp_number,
                 operation_name(request), request->length, outcome.status,
                 outcome.status ? outcome.reason : head);
    int fd = descriptor_lift(open(self.fabric->log_path, O_WRONLY | O_APPEND | O_CLOEXEC));

    if (fd < 0 || write(fd, line, length) != length) {
        complain("the log ends here: %s: %s", self.fabric->log_path, strerror(errno));
        self.fabric->log_path[0] = '\0';
    }
    if (fd >= 0)
        close(fd);
}
