/* An endpoint with all that it needs, opened through libfabric as an application would. */
#ifndef TESTS_PROVIDER_SITE_H
#define TESTS_PROVIDER_SITE_H

#include "harness.h"
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_tagged.h>

#define ALL_TRANSFERS (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC)

/* Zero is a good value for each. */
struct plan {
    const char *provider; /* "weft" */
    const char *source;   /* the node, with FI_SOURCE */
    uint64_t caps;        /* beyond ALL_TRANSFERS */
    uint64_t transmit_flags, receive_flags;
    uint64_t bind_flags;
    enum fi_threading threading; /* FI_THREAD_DOMAIN */
    enum fi_av_type av_type;
    enum fi_cq_format format; /* FI_CQ_FORMAT_TAGGED */
    enum fi_wait_obj wait;
    bool counters, events;
    bool automatic;      /* FI_PROGRESS_AUTO */
    bool chosen_keys;    /* and offsets */
    struct site *beside; /* share its domain, address vector and queue; close this one first */
};

struct site {
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *av;
    struct fid_cq *cq;
    struct fid_eq *eq;
    struct fid_cntr *sent, *received, *written, *read;
    struct fid_cntr *written_by_peers, *read_by_peers; /* with FI_RMA_EVENT */
    struct fid_ep *ep;
    uint8_t name[64];
    size_t name_length;
    fi_addr_t peer; /* the other one, after sites_open() */
    bool borrows;
    bool away; /* progress() leaves it alone */
};

#define require_code(call, code) require_eq((int64_t)(call), (int64_t)(code))
#define require_done(call) require_code(call, 0)

/* Repeats a call for as long as it answers -FI_EAGAIN. */
#define posted(call)                                                                               \
    do {                                                                                           \
        ssize_t result_;                                                                           \
        progress_until((result_ = (call)) != -FI_EAGAIN);                                          \
        check_equal(__FILE__, __LINE__, #call, result_, 0);                                        \
    } while (0)

#define progress_until(condition)                                                                  \
    for (uint64_t deadline_ = now_ms() + PATIENCE_MS; !(condition); progress())                    \
    require(now_ms() < deadline_, "%s did not come true in time", #condition)

/* Hints that the provider accepts. This also points libfabric at the build's provider. */
struct fi_info *hints_for(const char *provider);
int get_info(const struct fi_info *hints, struct fi_info **info);

struct site *site_open(struct plan plan);
void site_close(struct site *site);
fi_addr_t site_insert(struct site *site, const struct site *other);

/* The usual scene: two sites that know each other. SITES_TEST closes whatever is left open. */
extern struct site *a, *b;
void sites_open(struct plan for_a, struct plan for_b);
void sites_close(void);

#define SITES_TEST(suite, name)                                                                    \
    static void suite##_##name##_scene(void);                                                      \
    TEST(suite, name)                                                                              \
    {                                                                                              \
        suite##_##name##_scene();                                                                  \
        sites_close();                                                                             \
    }                                                                                              \
    static void suite##_##name##_scene(void)

/* Sets WEFT_SET for the domains opened from now on. It also turns the progress thread off. */
void configure(const char *settings);

/* Runs the next statement on shared memory and then on TCP, and closes the sites after each. */
#define FOR_EACH_HARDWARE for (size_t turn_ = 0; use_hardware(turn_); turn_++)
bool use_hardware(size_t turn);

void progress(void); /* on every open site */
void require_quiet(struct site *site);

struct entry {
    struct fi_cq_err_entry fi;
    fi_addr_t error_source; /* where API 1.20 has src_addr */
    fi_addr_t source;
};

/* The next entry must be a success, or that error, with this context. */
struct entry expect_entry(struct site *site, const void *context);
struct entry expect_error(struct site *site, const void *context, int error);

/* Memory that a site's peers may read and write, until the site closes. */
struct exposed {
    void *bytes;
    uint64_t address, key;
};

struct exposed expose(struct site *site, size_t length);

/* Sends that many patterned bytes, and checks them and both entries. */
void pass_message(struct site *from, struct site *to, size_t length);

/* The site must have FI_DELIVERY_COMPLETE among its op_flags. */
void write_and_read_back(struct site *from, struct exposed far, size_t length);

/* What has been written to standard error since capture_errors(). */
void capture_errors(void);
const char *captured_errors(void);

#endif
