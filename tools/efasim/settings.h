/* What shapes one software device: the keys of `--device key=value`. */
#ifndef EFASIM_SETTINGS_H
#define EFASIM_SETTINGS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#define PART_FIRST_GENERATION 0xefa0
#define NEVER UINT32_MAX

/* The table in settings.c describes each field. */
struct settings {
    uint32_t part;
    uint32_t rdma_read;
    uint32_t rdma_write;
    uint32_t rnr_retry;
    uint32_t sgid;
    uint32_t unsolicited_write_recv;
    uint32_t cq_events;
    uint32_t fork_safe;

    uint32_t mtu;
    uint32_t inline_size;
    uint32_t max_sq_wr;
    uint32_t max_rq_wr;
    uint32_t max_rdma_size;
    uint32_t max_mr;
    uint32_t max_ah;
    uint32_t max_qp;
    uint32_t max_cqe;
    uint32_t memlock_kib;
    uint32_t register_us;
    uint32_t pin_ns;

    uint32_t seed;
    uint32_t reorder;
    uint32_t rnr_percent;
    uint32_t unreachable;
    uint32_t unresponsive;
    uint32_t unresponsive_after;
    uint32_t timeout_ms;
    uint32_t fail_next;
    uint32_t fail_arrival;
    uint32_t fail_deregister;
};

struct complaint {
    char text[256];
};

/* The defaults, and over them the keys of this variable. */
#define ENV_KEYS "WEFT_EFASIM_KEYS"
bool settings_init(struct settings *settings, struct complaint *why);

/* Applies "key=value,key=value": all of it, or none of it and says why. A device that is `live`
 * takes only the keys that could change under a running program. */
bool settings_apply(struct settings *settings, const char *list, bool live, struct complaint *why);

/* The PCI part number, with the default resolved. */
uint32_t settings_part(const struct settings *settings);

void settings_print_help(FILE *out);

#endif
