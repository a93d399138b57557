/* The fabric: the state of every software device on this host, in one shared mapping.
 *
 * It holds what a sender must see to deliver a packet with no help from the receiver: keys,
 * address handles, receive queues and completion queues. One lock guards it all. Any process may
 * die while holding that lock, so a slot's `owner` is written last and cleared first. */
#ifndef EFASIM_FABRIC_H
#define EFASIM_FABRIC_H

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/types.h>

#include "settings.h"

/* How the launcher tells a program where it is. */
#define ENV_FABRIC "WEFT_EFASIM_FABRIC"
#define ENV_DEVICE "WEFT_EFASIM_DEVICE"

#define DEVICE_NAME_PREFIX "efasim"
/* Under the fabric's directory. */
#define SYSFS_DEVICE_PATH "class/infiniband/efasim"

enum {
    FABRIC_DEVICES = 1024,
    FABRIC_CONTEXTS = 1024,
    FABRIC_PDS = 1024,
    FABRIC_QPS = 512,
    FABRIC_CQS = 1024,
    REGION_SLOT_BITS = 20,
    FABRIC_REGIONS = 1 << REGION_SLOT_BITS,

    MAX_QUEUE_DEPTH = 32768,
    MAX_INLINE = 80,
    MAX_SEND_SGE = 2,
    MAX_RECV_SGE = 3,
    GID_SIZE = 16,
};

/* The index of the context that created an object. There is no context 0: it marks a free slot. */
typedef uint16_t owner_t;

struct fabric_device {
    struct settings settings;
    uint32_t regions;
    uint64_t registrations; /* ever */
};

struct fabric_context {
    pid_t pid; /* 0: free */
    uint16_t device;
};

struct fabric_pd {
    owner_t owner;
    uint16_t peers;                   /* how many of `handles` are not 0 */
    uint32_t handles[FABRIC_DEVICES]; /* address handles, by the device that they name */
};

struct fabric_region {
    owner_t owner;
    uint16_t pd;
    uint32_t key;
    uint32_t access;
    uint64_t serial;
    uint64_t address, iova, length;
    uint64_t gone_start, gone_end; /* addresses unmapped since it was registered */
};

struct fabric_sge {
    uint64_t address;
    uint32_t length;
    uint32_t key;
};

struct fabric_receive {
    uint64_t wr_id;
    uint32_t sge_count;
    struct fabric_sge sges[MAX_RECV_SGE];
};

struct fabric_qp {
    owner_t owner;
    uint16_t device, number, pd, recv_cq;
    bool receiving;
    bool unsolicited;
    uint32_t qkey;
    uint64_t serial;
    uint32_t depth;
    uint64_t head, tail;
};

struct fabric_completion {
    uint64_t wr_id;
    uint64_t qp_serial;
    uint32_t length;
    uint32_t immediate;
    uint16_t qp; /* slot */
    uint16_t source_device, source_qp, source_ahn;
    uint8_t opcode;
    uint8_t status;
    bool has_immediate;
    bool unsolicited;
};

struct fabric_cq {
    owner_t owner;
    bool armed;
    uint32_t depth;
    uint64_t channel; /* its serial, or 0 */
    _Atomic uint64_t head, tail;
};

/* Gigabytes of address space, of which only the pages in use take memory. */
struct fabric {
    pthread_mutex_t lock;
    pid_t launcher;
    uint32_t id;
    char log_path[PATH_MAX];
    _Atomic uint64_t last_serial;
    uint32_t device_count;
    uint32_t first_free_region, regions_end;

    struct fabric_device devices[FABRIC_DEVICES];
    struct fabric_context contexts[FABRIC_CONTEXTS];
    struct fabric_qp qps[FABRIC_QPS];
    struct fabric_cq cqs[FABRIC_CQS];
    struct fabric_pd pds[FABRIC_PDS];
    struct fabric_region regions[FABRIC_REGIONS];
    struct fabric_receive receives[FABRIC_QPS][MAX_QUEUE_DEPTH];
    struct fabric_completion completions[FABRIC_CQS][MAX_QUEUE_DEPTH];
};

/* Both return NULL and set errno on failure. The fabric lives as long as its creator. */
struct fabric *fabric_create(const char *directory);
struct fabric *fabric_attach(const char *directory, int *fd);

void fabric_lock(struct fabric *fabric);
void fabric_unlock(struct fabric *fabric);

/* These take the lock themselves. Adding returns the device's index, or -1. */
int fabric_add_device(struct fabric *fabric, const struct settings *settings);
bool fabric_change_device(struct fabric *fabric, int device, const char *list,
                          struct complaint *why);

/* The index of the device with that name or GID, or -1. */
int fabric_device_named(const struct fabric *fabric, const char *name);
int fabric_device_at(const struct fabric *fabric, const uint8_t gid[GID_SIZE]);
void fabric_device_gid(const struct fabric *fabric, int device, uint8_t gid[GID_SIZE]);

#endif
