/* Sends and receives, tagged and not. */
#include "endpoint.h"

#define SENDS(handle) (&OBJECT(endpoint, handle)->lanes[WEFT_SEND])
#define RECEIVES(handle) (&OBJECT(endpoint, handle)->lanes[WEFT_RECV])

/* ---- The general way: vectors, first use of a peer, fences ---- */

static ssize_t transfer(struct fid_ep *handle, uint32_t kind, const struct fi_msg_tagged *message,
                        uint32_t flags)
{
    struct endpoint *ep = OBJECT(endpoint, handle);
    struct weft_request request = {
        .kind = kind,
        .flags = flags,
        .context = message->context,
        .iov = message->msg_iov,
        .iov_count = message->iov_count,
        .tag = message->tag,
        .ignore = kind == WEFT_RECV ? message->ignore : 0,
        .data = flags & WEFT_DATA ? message->data : 0,
        .min_free = flags & WEFT_MULTI ? ep->min_multi_recv : 0,
    };

    return post(ep, message->addr, &request);
}

static __attribute__((noinline)) ssize_t
transfer_one(struct fid_ep *handle, uint32_t kind, fi_addr_t peer, const void *buffer,
             size_t length, uint64_t tag, uint64_t data_or_ignore, uint32_t flags, void *context)
{
    struct iovec iov = {(void *)buffer, length};
    struct fi_msg_tagged message = {&iov, NULL,           1,       peer,
                                    tag,  data_or_ignore, context, data_or_ignore};

    return transfer(handle, kind, &message, flags);
}

/* ---- The short way: one buffer, straight to Weft ---- */

static inline bool send_is_simple(const struct endpoint *ep, fi_addr_t to, size_t length,
                                  uint32_t flags)
{
    return peer_known(ep, to) &&
           (length <= WEFT_MAX_INJECT || !(flags & (WEFT_COPY | WEFT_INJECT)));
}

static inline int send_simply(struct endpoint *ep, fi_addr_t to, const void *buffer, size_t length,
                              uint64_t tag, uint64_t data, uint32_t flags, void *context)
{
    int status =
        weft_send(ep->weft, ep->peers[to].handle, buffer, length, tag, data, flags, context);

    return peer_result(ep, to, status);
}

/* Out of line, so that a call with no guard saves no registers for the sake of one. */
static __attribute__((noinline)) ssize_t send_guarded(struct endpoint *ep, fi_addr_t to,
                                                      const void *buffer, size_t length,
                                                      uint64_t tag, uint64_t data, uint32_t flags,
                                                      void *context)
{
    ward_lock(&ep->ward);
    bool simple = ep->short_way && send_is_simple(ep, to, length, flags);
    int result =
        likely(simple) ? send_simply(ep, to, buffer, length, tag, data, flags, context) : 0;
    ward_unlock(&ep->ward);
    return likely(simple) ? result
                          : transfer_one(&ep->handle, WEFT_SEND, to, buffer, length, tag, data,
                                         flags, context);
}

ALWAYS_INLINE ssize_t send_one(struct fid_ep *handle, fi_addr_t to, const void *buffer,
                               size_t length, uint64_t tag, uint64_t data, uint32_t flags,
                               void *context)
{
    struct endpoint *ep = OBJECT(endpoint, handle);

    if (likely(ep->open_way && send_is_simple(ep, to, length, flags)))
        return send_simply(ep, to, buffer, length, tag, data, flags, context);
    return send_guarded(ep, to, buffer, length, tag, data, flags, context);
}

/* If it is, gives the peer to receive from. */
static inline bool receive_is_simple(const struct endpoint *ep, fi_addr_t from, uint32_t flags,
                                     weft_peer_t *peer)
{
    bool any = from == FI_ADDR_UNSPEC || !ep->directed;

    if (flags & WEFT_MULTI || !(any || peer_known(ep, from)))
        return false;
    *peer = any ? WEFT_ANY_PEER : ep->peers[from].handle;
    return true;
}

static __attribute__((noinline)) ssize_t receive_guarded(struct endpoint *ep, fi_addr_t from,
                                                         void *buffer, size_t length, uint64_t tag,
                                                         uint64_t ignore, uint32_t flags,
                                                         void *context)
{
    weft_peer_t peer;
    int result = 0;

    ward_lock(&ep->ward);
    bool simple = ep->short_way && receive_is_simple(ep, from, flags, &peer);
    if (likely(simple))
        result = peer_result(
            ep, from, weft_recv(ep->weft, peer, buffer, length, tag, ignore, flags, context));
    ward_unlock(&ep->ward);
    return likely(simple) ? result
                          : transfer_one(&ep->handle, WEFT_RECV, from, buffer, length, tag, ignore,
                                         flags, context);
}

ALWAYS_INLINE ssize_t receive_one(struct fid_ep *handle, fi_addr_t from, void *buffer,
                                  size_t length, uint64_t tag, uint64_t ignore, uint32_t flags,
                                  void *context)
{
    struct endpoint *ep = OBJECT(endpoint, handle);
    weft_peer_t peer;

    if (likely(ep->open_way && receive_is_simple(ep, from, flags, &peer)))
        return peer_result(ep, from,
                           weft_recv(ep->weft, peer, buffer, length, tag, ignore, flags, context));
    return receive_guarded(ep, from, buffer, length, tag, ignore, flags, context);
}

/* ---- Calls that take flags ---- */

static ssize_t send_flagged(struct fid_ep *handle, const struct fi_msg_tagged *message,
                            uint64_t fi_flags, uint32_t tagged)
{
    uint32_t flags = lane_flags(OBJECT(endpoint, handle), WEFT_SEND, fi_flags) | tagged;

    if (fi_flags & UNSUPPORTED_FLAGS)
        return -FI_EBADFLAGS;
    /* Nobody will wait for such a send, so it is an inject. This is how Open MPI acknowledges a
     * synchronous send. */
    if (flags & OP_QUIET && !message->context && !SENDS(handle)->counter &&
        (flags & WEFT_COPY || !message->iov_count))
        flags = (flags & (WEFT_TAGGED | WEFT_DATA | WEFT_FENCE | WEFT_MORE)) | WEFT_INJECT |
                (flags & WEFT_MORE ? 0 : WEFT_NOW);
    return transfer(handle, WEFT_SEND, message, flags);
}

/* The message that a peek has claimed waits in the application's context. */
static void **claim_in(const struct fi_msg_tagged *message)
{
    return &((struct fi_context *)message->context)->internal[0];
}

static int discard(struct endpoint *ep, struct weft_message *claimed)
{
    struct weft_request request = {
        .size = sizeof request,
        .kind = WEFT_RECV,
        .flags = WEFT_TAGGED | WEFT_DISCARD | OP_UNSEEN,
        .peer = WEFT_ANY_PEER,
        .message = claimed,
    };

    return call_result(weft_post(ep->weft, &request));
}

static int look_for(struct endpoint *ep, weft_peer_t peer, const struct fi_msg_tagged *message,
                    struct weft_completion *found, struct weft_message **claimed)
{
    return weft_peek(ep->weft, peer, message->tag, message->ignore, WEFT_TAGGED, found,
                     sizeof *found, claimed);
}

static int peek(struct endpoint *ep, const struct fi_msg_tagged *message, uint64_t flags)
{
    struct weft_completion found;
    struct weft_message *claimed = NULL;
    weft_peer_t peer;
    int result = peer_find(ep, WEFT_RECV, 0, message->addr, &peer);

    if (result)
        return result;
    struct weft_message **claim = flags & (FI_CLAIM | FI_DISCARD) ? &claimed : NULL;
    int status = look_for(ep, peer, message, &found, claim);
    /* What has yet to be taken in is newer than anything found, so only a miss needs it. */
    if (status == WEFT_ERR_NOT_FOUND) {
        weft_ep_progress(ep->weft);
        status = look_for(ep, peer, message, &found, claim);
    }
    if (status == WEFT_ERR_NOT_FOUND)
        found = (struct weft_completion){.status = status, .tag = message->tag};
    else if (status)
        return call_failed(status);
    else if (flags & FI_DISCARD)
        result = discard(ep, claimed);
    else if (flags & FI_CLAIM)
        *claim_in(message) = claimed;

    found.flags |= WEFT_TAGGED;
    found.context = message->context;
    found.length = found.full_length;
    found.buffer = NULL;
    if (!result)
        lane_report(&ep->lanes[WEFT_RECV], &found);
    return result;
}

static ssize_t receive_claimed(struct endpoint *ep, const struct fi_msg_tagged *message,
                               uint64_t flags)
{
    bool drop = flags & FI_DISCARD;
    struct weft_request request = {
        .kind = WEFT_RECV,
        .flags = lane_flags(ep, WEFT_RECV, flags) | WEFT_TAGGED | (drop ? WEFT_DISCARD : 0),
        .context = message->context,
        .iov = message->msg_iov,
        .iov_count = drop ? 0 : message->iov_count,
        .message = *claim_in(message),
    };

    return request.message ? post(ep, FI_ADDR_UNSPEC, &request) : -FI_EINVAL;
}

/* ---- Tagged ---- */

static ssize_t tagged_receive(struct fid_ep *ep, void *buffer, size_t length, void *desc,
                              fi_addr_t from, uint64_t tag, uint64_t ignore, void *context)
{
    return receive_one(ep, from, buffer, length, tag, ignore, RECEIVES(ep)->plain | WEFT_TAGGED,
                       context);
}

static ssize_t tagged_receive_vector(struct fid_ep *ep, const struct iovec *iov, void **desc,
                                     size_t count, fi_addr_t from, uint64_t tag, uint64_t ignore,
                                     void *context)
{
    struct fi_msg_tagged message = {iov, desc, count, from, tag, ignore, context};

    return transfer(ep, WEFT_RECV, &message, RECEIVES(ep)->plain | WEFT_TAGGED);
}

static ssize_t tagged_receive_message(struct fid_ep *handle, const struct fi_msg_tagged *message,
                                      uint64_t flags)
{
    struct endpoint *ep = OBJECT(endpoint, handle);

    if (flags & (UNSUPPORTED_FLAGS | FI_FENCE | FI_MULTI_RECV) ||
        (flags & FI_DISCARD && !(flags & (FI_PEEK | FI_CLAIM))))
        return -FI_EBADFLAGS;
    if (flags & FI_CLAIM && !message->context)
        return -FI_EINVAL;
    if (flags & FI_PEEK) {
        endpoint_enter(ep);
        int result = peek(ep, message, flags);
        endpoint_leave(ep);
        return result;
    }
    if (flags & FI_CLAIM)
        return receive_claimed(ep, message, flags);
    return transfer(handle, WEFT_RECV, message, lane_flags(ep, WEFT_RECV, flags) | WEFT_TAGGED);
}

static ssize_t tagged_send(struct fid_ep *ep, const void *buffer, size_t length, void *desc,
                           fi_addr_t to, uint64_t tag, void *context)
{
    return send_one(ep, to, buffer, length, tag, 0, SENDS(ep)->plain | WEFT_TAGGED, context);
}

static ssize_t tagged_send_data(struct fid_ep *ep, const void *buffer, size_t length, void *desc,
                                uint64_t data, fi_addr_t to, uint64_t tag, void *context)
{
    return send_one(ep, to, buffer, length, tag, data, SENDS(ep)->plain | WEFT_TAGGED | WEFT_DATA,
                    context);
}

static ssize_t tagged_inject(struct fid_ep *ep, const void *buffer, size_t length, fi_addr_t to,
                             uint64_t tag)
{
    return send_one(ep, to, buffer, length, tag, 0, SENDS(ep)->inject | WEFT_TAGGED, NULL);
}

static ssize_t tagged_inject_data(struct fid_ep *ep, const void *buffer, size_t length,
                                  uint64_t data, fi_addr_t to, uint64_t tag)
{
    return send_one(ep, to, buffer, length, tag, data, SENDS(ep)->inject | WEFT_TAGGED | WEFT_DATA,
                    NULL);
}

static ssize_t tagged_send_vector(struct fid_ep *ep, const struct iovec *iov, void **desc,
                                  size_t count, fi_addr_t to, uint64_t tag, void *context)
{
    struct fi_msg_tagged message = {iov, desc, count, to, tag, 0, context};

    return transfer(ep, WEFT_SEND, &message, SENDS(ep)->plain | WEFT_TAGGED);
}

static ssize_t tagged_send_message(struct fid_ep *ep, const struct fi_msg_tagged *message,
                                   uint64_t flags)
{
    return send_flagged(ep, message, flags, WEFT_TAGGED);
}

struct fi_ops_tagged tagged_ops = {
    .size = sizeof tagged_ops,
    .recv = tagged_receive,
    .recvv = tagged_receive_vector,
    .recvmsg = tagged_receive_message,
    .send = tagged_send,
    .sendv = tagged_send_vector,
    .sendmsg = tagged_send_message,
    .inject = tagged_inject,
    .senddata = tagged_send_data,
    .injectdata = tagged_inject_data,
};

/* ---- Untagged ---- */

static struct fi_msg_tagged without_tag(const struct fi_msg *message)
{
    return (struct fi_msg_tagged){
        .msg_iov = message->msg_iov,
        .iov_count = message->iov_count,
        .addr = message->addr,
        .context = message->context,
        .data = message->data,
    };
}

static uint32_t multi_flag(uint64_t flags)
{
    return flags & FI_MULTI_RECV ? WEFT_MULTI : 0;
}

static ssize_t message_receive(struct fid_ep *ep, void *buffer, size_t length, void *desc,
                               fi_addr_t from, void *context)
{
    uint32_t flags = RECEIVES(ep)->plain | multi_flag(OBJECT(endpoint, ep)->receive_flags);

    return receive_one(ep, from, buffer, length, 0, 0, flags, context);
}

static ssize_t message_receive_message(struct fid_ep *ep, const struct fi_msg *untagged,
                                       uint64_t flags)
{
    struct fi_msg_tagged message = without_tag(untagged);

    if (flags & (UNSUPPORTED_FLAGS | FI_FENCE | FI_PEEK | FI_CLAIM | FI_DISCARD))
        return -FI_EBADFLAGS;
    return transfer(ep, WEFT_RECV, &message,
                    lane_flags(OBJECT(endpoint, ep), WEFT_RECV, flags) | multi_flag(flags));
}

static ssize_t message_receive_vector(struct fid_ep *ep, const struct iovec *iov, void **desc,
                                      size_t count, fi_addr_t from, void *context)
{
    struct fi_msg message = {iov, desc, count, from, context};

    return message_receive_message(ep, &message, OBJECT(endpoint, ep)->receive_flags);
}

static ssize_t message_send(struct fid_ep *ep, const void *buffer, size_t length, void *desc,
                            fi_addr_t to, void *context)
{
    return send_one(ep, to, buffer, length, 0, 0, SENDS(ep)->plain, context);
}

static ssize_t message_send_data(struct fid_ep *ep, const void *buffer, size_t length, void *desc,
                                 uint64_t data, fi_addr_t to, void *context)
{
    return send_one(ep, to, buffer, length, 0, data, SENDS(ep)->plain | WEFT_DATA, context);
}

static ssize_t message_inject(struct fid_ep *ep, const void *buffer, size_t length, fi_addr_t to)
{
    return send_one(ep, to, buffer, length, 0, 0, SENDS(ep)->inject, NULL);
}

static ssize_t message_inject_data(struct fid_ep *ep, const void *buffer, size_t length,
                                   uint64_t data, fi_addr_t to)
{
    return send_one(ep, to, buffer, length, 0, data, SENDS(ep)->inject | WEFT_DATA, NULL);
}

static ssize_t message_send_vector(struct fid_ep *ep, const struct iovec *iov, void **desc,
                                   size_t count, fi_addr_t to, void *context)
{
    struct fi_msg_tagged message = {iov, desc, count, to, 0, 0, context};

    return transfer(ep, WEFT_SEND, &message, SENDS(ep)->plain);
}

static ssize_t message_send_message(struct fid_ep *ep, const struct fi_msg *untagged,
                                    uint64_t flags)
{
    struct fi_msg_tagged message = without_tag(untagged);

    return send_flagged(ep, &message, flags, 0);
}

struct fi_ops_msg message_ops = {
    .size = sizeof message_ops,
    .recv = message_receive,
    .recvv = message_receive_vector,
    .recvmsg = message_receive_message,
    .send = message_send,
    .sendv = message_send_vector,
    .sendmsg = message_send_message,
    .inject = message_inject,
    .senddata = message_send_data,
    .injectdata = message_inject_data,
};
