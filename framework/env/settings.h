#ifndef FRAMEWORK_SETTINGS_H
#define FRAMEWORK_SETTINGS_H

#include <weft/weft.h>

enum wait_mode {
    WAIT_SPIN,
    WAIT_YIELD,
    WAIT_SLEEP
};

enum thread_use {
    THREAD_AUTO,
    THREAD_YES,
    THREAD_NO
};

/* The core's own options, which config/options.c declares and explains. */
struct core_settings {
    bool follow;
    bool plain;
    uint64_t max_registrations;
    bool registration_cache;
    uint64_t max_unexpected, max_overdraft;
    uint64_t max_operations;
    uint64_t max_receives;
    uint64_t max_peers;
    uint64_t handshake_timeout_ns;
    uint64_t reconnect_timeout_ns;
    uint64_t max_rails; /* 0: auto */
    uint64_t stripe_min_size;
    uint64_t probe_interval_ns;
    uint64_t drain_timeout_ns;
    uint64_t first_msg_id;
    enum thread_use progress_thread;
    enum wait_mode wait_mode;
    uint64_t spin_ns;
    enum weft_log_level log_level;
};

#endif
