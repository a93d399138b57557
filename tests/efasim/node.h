/* A small verbs program's worth of objects, on a device of its own. */
#ifndef TESTS_EFASIM_NODE_H
#define TESTS_EFASIM_NODE_H

#include <errno.h>
#include <string.h>

#include "../../tools/efasim/abi.h"
#include "fabric.h"

enum {
    NODE_DEPTH = 64,
    NODE_QKEY = 0x1234,
    NODE_MEMORY = 1 << 16,
    ALL_ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
};

struct node {
    const char *device;
    struct ibv_context *context;
    struct ibv_pd *pd;
    struct ibv_comp_channel *channel;
    struct ibv_cq_ex *cq;
    struct ibv_qp_ex *qp;
    struct ibv_mr *mr;
    struct ibv_ah *ah; /* for the peer */
    union ibv_gid gid;
    uint8_t memory[NODE_MEMORY];
};

struct completion {
    uint64_t wr_id;
    enum ibv_wc_status status;
    enum ibv_wc_opcode opcode;
    uint32_t vendor, length, immediate, flags, source_qp, slid;
    int sgid_result;
    union ibv_gid sgid;
    bool unsolicited;
};

/* A work request. It goes to the peer, with the peer's qkey unless it gives another. */
struct work {
    enum ibv_wr_opcode opcode;
    uint64_t wr_id;
    struct ibv_sge local;
    uint64_t remote;
    uint32_t rkey, immediate, qkey;
};

extern struct node alice, bob;

struct ibv_context *open_device(const char *name);
uint32_t device_caps(struct ibv_context *context);
struct ibv_qp *create_qp(struct node *node, uint64_t operations, uint16_t flags);
void start_qp(struct node *node, uint16_t flags, uint8_t rnr_retry);
/* Creates everything on node->device, or on a new device with these settings. */
void node_start(struct node *node);
void node_open(struct node *node, const char *settings);
void node_close(struct node *node);
struct ibv_ah *create_ah(struct node *node, const union ibv_gid *gid);
void meet(struct node *node, const struct node *peer);

/* Opens alice and bob, with address handles for each other. */
void open_pair(const char *alice_settings, const char *bob_settings);

struct ibv_sge slice(const struct node *node, size_t offset, uint32_t length);
int post_receive(struct node *node, uint64_t wr_id, struct ibv_sge sge);
void build(struct node *node, struct work work);
int post(struct node *node, struct work work);
struct work sending(uint32_t length);
/* A read or write between the start of alice's memory and the start of bob's. */
struct work rdma(enum ibv_wr_opcode opcode, uint32_t length);

bool try_poll(struct node *node, struct completion *completion);
struct completion await(struct node *node);
/* Posts from alice and returns the vendor status. */
uint32_t status_of(struct work work);

#endif
