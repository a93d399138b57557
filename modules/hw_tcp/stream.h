/* What travels on a connection after the greeting, and what each end keeps of it.
 *
 * The stream is a series of frames, little-endian like the packets in them. Reads and writes are
 * answered in the order they were asked, so an answer needs no id. */
#ifndef TCP_STREAM_H
#define TCP_STREAM_H

#include <weft/hardware.h>

enum frame_type {
    FRAME_PACKET = 1, /* then `value` bytes */
    FRAME_READ,       /* then a weft_remote */
    FRAME_WRITE,      /* then a weft_remote and its bytes */
    FRAME_WRITE_DATA, /* the same, with the immediate in `value` */
    FRAME_BYTES,      /* then all the bytes of the oldest read; absent if refused outright */
    FRAME_DONE,       /* ends the oldest read or write */
    FRAME_GAP,        /* then `value` bytes to skip */
};

/* In the `value` of FRAME_READ, FRAME_WRITE and FRAME_DONE, which 0.1.0 leaves at 0 and ignores. */
#define TAKES_GAPS 1

struct frame {
    uint8_t type;
    uint8_t refused; /* in FRAME_DONE */
    uint16_t zero;
    uint32_t value;
};

struct request_frame {
    struct frame frame;
    struct weft_remote remote;
};

/* Unanswered reads and writes in each direction. The bound lets a receiver always note down an
 * answer and read on, so two ends with full sockets never wait for each other. */
#define TRANSFER_WINDOW 64

#define MAX_MTU (1024 * 1024)
#define FIRST_BYTES 2048
#define FIRST_PIECES 8
#define MAX_PIECES 512

/* A stretch of the outgoing stream: the outbox's bytes up to `end`, then a payload in place. */
struct piece {
    uint32_t end;
    bool served;  /* the payload is in a region, under `key`, and a FRAME_DONE comes next */
    bool revoked; /* that region has closed: zeros go in place of the rest */
    const uint8_t *payload;
    uint64_t length; /* still to send */
    uint64_t key;
    struct weft_op *ticket;
};

/* A read or write of ours. */
struct request {
    struct weft_op *ticket;
    void *destination;
    uint64_t expected; /* bytes of a read that have yet to start arriving */
    uint64_t sent_at;  /* the outbox's sent_total once all of it has left */
};

/* What we owe for a read or write of the peer's. */
struct answer {
    struct weft_remote source; /* empty, but for a read that was allowed */
    bool refused;
};

/* Counters that only grow, over an array of TRANSFER_WINDOW. */
struct ring {
    uint32_t first;
    uint32_t next;
};

struct outbox {
    uint32_t sent_bytes; /* sent <= queued, of bytes[] */
    uint32_t queued_bytes;
    uint32_t returned_pieces; /* returned <= sent <= queued, of pieces[] */
    uint32_t sent_pieces;
    uint32_t queued_pieces;
    uint64_t backlog; /* all that is queued and not sent, payloads included */
    uint64_t sent_total;
    struct ring asked;
    struct ring owed;
    uint8_t *bytes; /* both start as the arrays below */
    struct piece *pieces;
    uint32_t byte_capacity;
    uint32_t piece_capacity;
    struct piece first_pieces[FIRST_PIECES];
    uint8_t first_bytes[FIRST_BYTES];
    struct request requests[TRANSFER_WINDOW];
    struct answer answers[TRANSFER_WINDOW];
};

struct inbox {
    uint32_t start; /* of the bytes that are not yet dealt with */
    uint32_t end;
    uint32_t capacity;
    uint32_t padding;
    uint8_t bytes[];
};

/* The payload that is arriving: it goes from the socket straight to its place. */
struct landing {
    uint64_t left;
    uint8_t *place;
    struct request_frame write; /* of type 0 for the bytes of our own read */
    bool refused;
    bool small; /* so those behind it are read along with it; this outlasts the payload */
};

#endif
