/* How a test drives a peer: orders and answers on a socket, and bytes in shared memory. */
#ifndef TESTS_EFA_ORDERS_H
#define TESTS_EFA_ORDERS_H

#include <stdbool.h>
#include <stdint.h>

enum {
    PEER_SOCKET_FD = 3,
    PEER_ARENA_FD = 4,
    RAW_ADDRESS_SIZE = 32,

    /* Places in a side's arena. Everything below UNREGISTERED_AT is one region. */
    PAYLOAD_AT = 4096,
    COMPARE_AT = 4 << 20,
    RESULT_AT = COMPARE_AT + 4096,
    UNREGISTERED_AT = 5 << 20,
    ARENA_SIZE = 9 << 20,
};

/* What a side says of itself, before any order. */
struct greeting {
    uint8_t address[RAW_ADDRESS_SIZE];
    uint64_t arena, key;
    uint32_t major_version;
    char device[32];
};

enum verb {
    NOTHING,
    REMOVE,
    INSERT,
    SEND,
    RECEIVE,
    WRITE,
    READ,
    ATOMIC,
    FETCH_ATOMIC,
    COMPARE_ATOMIC,
};

struct order {
    enum verb verb;
    bool tagged, has_data, delivery;
    uint64_t offset, length;
    uint64_t tag, data;
    uint64_t remote_address, key;
    /* Weft and libfabric number these alike. */
    uint32_t datatype, atomic_op, element_count;
    uint8_t address[RAW_ADDRESS_SIZE];
};

/* One for each order, and one for each write with data that arrives. */
struct answer {
    int error;
    bool has_data;
    uint64_t length, tag, data;
    bool is_event; /* no order asked for it */
};

#endif
