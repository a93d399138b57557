# What the package uses of Weft's headers.

cdef extern from "weft/weft.h" nogil:
    enum:
        WEFT_ERR_AGAIN, WEFT_ERR_NOT_FOUND, WEFT_MAX_ADDRESS
        WEFT_SEND, WEFT_WRITE, WEFT_READ, WEFT_ATOMIC, WEFT_RECV
        WEFT_TAGGED, WEFT_DATA, WEFT_DELIVERY
        WEFT_EP_SHARED, WEFT_EP_PROGRESS_THREAD, WEFT_REMOTE_READABLE, WEFT_REMOTE_WRITABLE
    const uint64_t WEFT_ANY_PEER

    struct iovec:
        void *iov_base
        size_t iov_len
    struct weft_context
    struct weft_ep
    struct weft_region
    struct weft_context_attr:
        size_t size
        const char *config_file
        const char **settings
    struct weft_completion:
        int status
        uint32_t flags
        uint64_t peer, tag, data, length, full_length
        const char *error
    struct weft_ep_attr:
        size_t size
        void (*sink)(void *, const weft_completion *)
        void *sink_arg
        uint64_t flags
    struct weft_address:
        size_t length
        unsigned char bytes[128]
    struct weft_remote:
        uint64_t address, length, key
    struct weft_request:
        size_t size
        uint32_t kind, flags, datatype, atomic_op
        uint64_t peer, tag, ignore, data
        void *context
        const iovec *iov
        const weft_remote *remote
        size_t iov_count, remote_count
        const void *compare
        void *result
    struct weft_block:
        uint64_t local, remote, length
    struct weft_batch:
        size_t size, length, block_count
        uint32_t kind, flags
        uint64_t peer, tag
        void *context
        void *buffer
        weft_remote remote
        const weft_block *blocks

    const char *weft_version()
    const char *weft_status_name(int)
    const char *weft_last_error()
    int weft_context_open(const weft_context_attr *, weft_context **)
    int weft_context_reconfigure(weft_context *, const weft_context_attr *)
    int weft_context_close(weft_context *)
    int weft_ep_open(weft_context *, const weft_ep_attr *, weft_ep **)
    int weft_ep_close(weft_ep *)
    int weft_ep_progress(weft_ep *)
    int weft_ep_wait(weft_ep *, int)
    void weft_ep_wake(weft_ep *)
    int weft_ep_fd(weft_ep *)
    int weft_ep_arm(weft_ep *)
    void weft_ep_address(const weft_ep *, weft_address *)
    int weft_peer_insert(weft_ep *, const weft_address *, void *, uint64_t *)
    int weft_peer_remove(weft_ep *, uint64_t)
    int weft_peer_break_link(weft_ep *, uint64_t)
    int weft_post(weft_ep *, const weft_request *)
    int weft_post_batch(weft_ep *, const weft_batch *)
    int weft_peek(weft_ep *, uint64_t, uint64_t, uint64_t, uint32_t, weft_completion *, size_t,
                  void *)
    int weft_cancel(weft_ep *, void *)
    int weft_region_open(weft_context *, void *, size_t, uint32_t, weft_region **)
    uint64_t weft_region_key(const weft_region *)
    int weft_region_close(weft_region *)
    int weft_buffer_alloc(weft_context *, size_t, void **)
    int weft_buffer_free(weft_context *, void *)

cdef extern from "weft/stats.h" nogil:
    struct weft_stats:
        pass
    const weft_stats *weft_ep_stats(weft_ep *)
    void weft_stats_print_sized(const weft_stats *, size_t, FILE *)
    const char *weft_peer_hardware(weft_ep *, uint64_t)

cdef extern from "weft/config.h" nogil:
    struct weft_config
    struct weft_setting:
        const char *name
        const char *text
    struct weft_device:
        uint32_t capabilities, mtu
    const weft_config *weft_context_config(weft_context *)
    const weft_setting *weft_config_setting(const weft_config *, size_t)
    int weft_config_probe(const weft_config *, const char *, weft_device *, void *, void *)

cdef extern from "weft/inspect.h" nogil:
    struct weft_question:
        size_t size
        const weft_config *config
        const char *hardware
        uint32_t capabilities, peer_capabilities, mtu, kind
        uint64_t length
    struct weft_verdict:
        const char *route
        int outcome
        const char *reason
    int weft_explain(const weft_question *, void (*)(void *, const weft_verdict *), void *,
                     uint64_t *)

cdef extern from "sink.h" nogil:
    struct slot:
        void *request
        weft_completion completion
        slot *next
    struct inbox:
        weft_ep *ep
    void inbox_sink(void *, const weft_completion *)
    slot *inbox_take(inbox *)
    bint slot_is_done(slot *)
    void slot_wait(slot *, weft_ep *, int)

cdef extern from "stdio.h" nogil:
    FILE *open_memstream(char **, size_t *)
