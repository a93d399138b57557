/* Status names and the thread's error text. */
#include "context.h"
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <weft/module.h>

static _Thread_local char last_error[ERROR_SIZE];

static const char *const names[] = {
    [-WEFT_OK] = "ok",
    [-WEFT_ERR_AGAIN] = "again",
    [-WEFT_ERR_INVALID] = "invalid",
    [-WEFT_ERR_CONFIG] = "config",
    [-WEFT_ERR_NO_MEMORY] = "no_memory",
    [-WEFT_ERR_SYSTEM] = "system",
    [-WEFT_ERR_LIMIT] = "limit",
    [-WEFT_ERR_NOT_FOUND] = "not_found",
    [-WEFT_ERR_NO_DEVICE] = "no_device",
    [-WEFT_ERR_CANCELED] = "canceled",
    [-WEFT_ERR_TRUNCATED] = "truncated",
    [-WEFT_ERR_NO_ROUTE] = "no_route",
    [-WEFT_ERR_ACCESS] = "access",
    [-WEFT_ERR_PROTOCOL] = "protocol",
    [-WEFT_ERR_REJECTED] = "rejected",
    [-WEFT_ERR_HARDWARE] = "hardware",
    [-WEFT_ERR_UNDELIVERED] = "undelivered",
    [-WEFT_ERR_UNREACHABLE] = "unreachable",
    [-WEFT_ERR_NO_HANDSHAKE] = "no_handshake",
    [-WEFT_ERR_PEER_LOST] = "peer_lost",
    [-WEFT_ERR_LINK_DOWN] = "link_down",
    [-WEFT_ERR_PEER_DEAD] = "peer_dead",
    [-WEFT_ERR_NO_REGISTRATION] = "no_registration",
    [-WEFT_ERR_READ_DENIED] = "read_denied",
    [-WEFT_ERR_WRITE_DENIED] = "write_denied",
    [-WEFT_ERR_FEATURE_MISMATCH] = "feature_mismatch",
    [-WEFT_ERR_PEER_LACKS] = "peer_lacks",
    [-WEFT_ERR_NO_BENEFIT] = "no_benefit",
    [-WEFT_ERR_UNSUPPORTED] = "unsupported",
};

const char *weft_status_name(int status)
{
    int count = sizeof(names) / sizeof(*names);

    return status <= 0 && status > -count && names[-status] ? names[-status] : "unknown";
}

const char *weft_last_error(void)
{
    return last_error;
}

int weft_fail(int status, const char *format, ...)
{
    /* The arguments may include the previous text. */
    char text[ERROR_SIZE];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    memcpy(last_error, text, strlen(text) + 1);
    return status;
}

const char *weft_version(void)
{
    return PACKAGE_VERSION;
}
