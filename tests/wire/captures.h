/* Reads efa-v4-packets.txt: packets that libfabric sent, with what its comments say of them. */
#ifndef TESTS_WIRE_CAPTURES_H
#define TESTS_WIRE_CAPTURES_H

#include "harness.h"

#define CAPTURE_COUNT 242
#define MAX_CAPTURED 160

struct endpoint {
    char raw_address[65];
    uint32_t connid;
    uint64_t key;
};

struct capture {
    char version[8];
    char pair[256];     /* the line that describes the devices */
    char scenario[256]; /* the line that describes the operation */
    struct endpoint a, b;
    bool from_a;
    bool after_unmatched_sends; /* which set the operation ids apart */
    uint32_t msg_id;            /* the scenario's, if it takes one */
    uint64_t elided;            /* payload bytes left out just before this packet */
    bool starts_scenario;
    size_t length, captured;
    uint8_t bytes[MAX_CAPTURED];
};

/* All CAPTURE_COUNT of them, in order. */
const struct capture *captures_read(void);

#endif
