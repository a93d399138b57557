/* A small verbs program's worth of objects, on a device of its own. */
#ifndef TESTS_EFASIM_STATION_H
#define TESTS_EFASIM_STATION_H

#include <errno.h>
#include <string.h>

#include "../../tools/efasim/abi.h"
#include "fabric.h"

enum {
    STATION_DEPTH = 64,
    STATION_QKEY = 0x1234,
    STATION_MEMORY = 1 << 16,
    ALL_ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
};

struct station {
    const char *device;
    struct ibv_context *context;
    struct ibv_pd *pd;
    struct ibv_comp_channel *channel;
    struct ibv_cq_ex *cq;
    struct ibv_qp_ex *qp;
    struct ibv_mr *mr;
    struct ibv_ah *ah; /* for the peer */
    union ibv_gid gid;
    uint8_t memory[STATION_MEMORY];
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

extern struct station alice, bob;

struct ibv_context *open_device(const char *name);
uint32_t device_caps(struct ibv_context *context);
struct ibv_qp *create_qp(struct station *station, uint64_t operations, uint16_t flags);
void start_qp(struct station *station, uint16_t flags, uint8_t rnr_retry);
/* Creates everything on station->device, or on a new device with these settings. */
void station_start(struct station *station);
void station_open(struct station *station, const char *settings);
void station_close(struct station *station);
struct ibv_ah *create_ah(struct station *station, const union ibv_gid *gid);
void meet(struct station *station, const struct station *peer);

/* Opens alice and bob, with address handles for each other. */
void open_stations(const char *alice_settings, const char *bob_settings);

struct ibv_sge slice(const struct station *station, size_t offset, uint32_t length);
int post_receive(struct station *station, uint64_t wr_id, struct ibv_sge sge);
void build(struct station *station, struct work work);
int post(struct station *station, struct work work);
struct work sending(uint32_t length);
/* A read or write between the start of alice's memory and the start of bob's. */
struct work rdma(enum ibv_wr_opcode opcode, uint32_t length);

bool try_poll(struct station *station, struct completion *completion);
struct completion next_completion(struct station *station);
/* Posts from alice and returns the vendor status. */
uint32_t status_of(struct work work);

#endif
