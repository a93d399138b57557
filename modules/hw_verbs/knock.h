/* What travels in the connection manager's messages. call.c exchanges them. */
#ifndef HW_VERBS_KNOCK_H
#define HW_VERBS_KNOCK_H

#include <endian.h>
#include <weft/kit/greeting.h>

#define KNOCK_MAGIC "WeftRC01"

struct knock {
    char magic[8];
    uint8_t name[16];
    uint64_t nonce;
    uint64_t mtu;
    uint64_t proof;
};

struct answer {
    struct challenge challenge;
    uint64_t knock_proof;
    uint64_t mtu;
    uint64_t proof;
};

/* One byte. The kernel's own rejection, when the backlog is full, reads as LATER. */
enum refusal {
    LATER,
    STRANGER,
    SHORT,
};

#define PROOF(message, callee)                                                                     \
    htole64(weft_secret_hash((callee)->secret, message, sizeof(*(message)) - sizeof(uint64_t)))

#endif
