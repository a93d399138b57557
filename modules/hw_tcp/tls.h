/* TLS 1.3 on a non-blocking socket, with a key that is derived from the listener's secret.
 * no_tls.c stands in for tls.c in a build without OpenSSL. */
#ifndef TCP_TLS_H
#define TCP_TLS_H

#include <sys/uio.h>
#include <weft/kit/greeter.h>
#include <weft/kit/pool.h>

/* All that crosses in the clear before the handshake, from the listener. */
#define TLS_BANNER "WeftTLS1"

struct tls_context;
struct tls;

int tls_context_open(struct tls_context **context);
void tls_context_close(struct tls_context *context);

/* NULL if memory is out. The socket stays the caller's. */
struct tls *tls_open(struct tls_context *context, struct pool *pool, int fd,
                     const struct weft_identity *listener, bool listening);
void tls_close(struct tls *tls);

/* Carries the handshake on, when the socket is readable. */
enum greeter_result tls_shake(struct tls *tls);

/* As writev(). Bytes count as sent only when the kernel has them, but may be encrypted earlier. So
 * the next call must start where this one ended, and may report more than it was offered. */
ssize_t tls_send(struct tls *tls, const struct iovec *iov, unsigned count);

/* How many bytes are encrypted and not yet reported. They will not be read again. */
size_t tls_unreported(const struct tls *tls);

/* As readv(). errno is EBADMSG if the stream was altered. */
ssize_t tls_receive(struct tls *tls, const struct iovec *iov, unsigned count);

/* From now on tls_receive() reads ahead, so a socket that is not readable may have more to give.
 * While `paused`, it gives only that. */
void tls_read_ahead(struct tls *tls, bool paused);

/* The most that so many bytes become on the wire. */
static inline size_t tls_sealed_size(size_t length)
{
    return length + length / 256 + 128;
}

#endif
