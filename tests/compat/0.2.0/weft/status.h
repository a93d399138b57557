/* Results, shared by applications and modules. docs/errors.md gives the remedy for each. */
#ifndef WEFT_STATUS_H
#define WEFT_STATUS_H

#ifdef __cplusplus
#define WEFT_API extern "C" __attribute__((visibility("default")))
#else
#define WEFT_API extern __attribute__((visibility("default")))
#endif
#define WEFT_PRINTF(text, first) __attribute__((format(printf, text, first)))

/* The numbers travel between peers, so they never change. */
enum weft_status {
    WEFT_OK = 0,
    WEFT_ERR_AGAIN = -1, /* back-pressure: nothing changed; make progress and try again */
    WEFT_ERR_INVALID = -2,
    WEFT_ERR_CONFIG = -3,
    WEFT_ERR_NO_MEMORY = -4,
    WEFT_ERR_SYSTEM = -5,
    WEFT_ERR_LIMIT = -6,
    WEFT_ERR_NOT_FOUND = -7,
    WEFT_ERR_NO_DEVICE = -8,
    WEFT_ERR_CANCELED = -9,
    WEFT_ERR_TRUNCATED = -10,
    WEFT_ERR_NO_ROUTE = -11,
    WEFT_ERR_ACCESS = -12,   /* a key, range or access right was refused */
    WEFT_ERR_PROTOCOL = -13, /* the peer sent something malformed */
    WEFT_ERR_REJECTED = -14, /* the peer has no module for the request */
    WEFT_ERR_HARDWARE = -15,
    WEFT_ERR_UNDELIVERED = -16, /* an endpoint closed on sends that had succeeded */

    /* The three ways to lose a peer. */
    WEFT_ERR_UNREACHABLE = -20,  /* it never answered */
    WEFT_ERR_NO_HANDSHAKE = -21, /* it was reached, but stopped before its handshake */
    WEFT_ERR_PEER_LOST = -22,    /* it stopped after its handshake */
    /* What hardware may know beyond those. Applications get one of the three above. */
    WEFT_ERR_LINK_DOWN = -23, /* the way is broken, and the peer may well live */
    WEFT_ERR_PEER_DEAD = -24, /* its endpoint is known to be gone */

    /* Why a route hands an operation to its fallback. With no fallback, these are errors. */
    WEFT_ERR_NO_REGISTRATION = -32,
    WEFT_ERR_READ_DENIED = -33,
    WEFT_ERR_WRITE_DENIED = -34,
    WEFT_ERR_FEATURE_MISMATCH = -35,
    WEFT_ERR_PEER_LACKS = -36,
    WEFT_ERR_NO_BENEFIT = -37,
    WEFT_ERR_UNSUPPORTED = -38,
};

/* A static name such as "no_registration". Any thread. */
WEFT_API const char *weft_status_name(int status);

/* Why the calling thread's last failed call failed, and what to try. Valid until its next call.
 * WEFT_ERR_AGAIN and a peek that finds nothing set no text. */
WEFT_API const char *weft_last_error(void);

#endif
