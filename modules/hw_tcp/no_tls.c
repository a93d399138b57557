/* A build without OpenSSL. No context opens, so nothing else here is reached. */
#include "tls.h"

int tls_context_open(struct tls_context **context)
{
    return weft_fail(WEFT_ERR_UNSUPPORTED,
                     "hw_tcp.tls = yes needs OpenSSL, and Weft was built without it; install "
                     "OpenSSL 3's development files and build again");
}

void tls_context_close(struct tls_context *context)
{
}

struct tls *tls_open(struct tls_context *context, struct pool *pool, int fd,
                     const struct weft_identity *listener, bool listening)
{
    return NULL;
}

void tls_close(struct tls *tls)
{
}

enum greeter_result tls_shake(struct tls *tls)
{
    return GREETER_STRANGER;
}

ssize_t tls_send(struct tls *tls, const struct iovec *iov, unsigned count)
{
    return -1;
}

size_t tls_unreported(const struct tls *tls)
{
    return 0;
}

ssize_t tls_receive(struct tls *tls, const struct iovec *iov, unsigned count)
{
    return -1;
}

void tls_read_ahead(struct tls *tls, bool paused)
{
}
