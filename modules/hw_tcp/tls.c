/* OpenSSL writes its records into a buffer that never refuses them, so it never has to be called
 * again with the same bytes, and one system call sends many records. */
#include "tls.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/hmac.h>
#include <openssl/ssl.h>
#include <string.h>
#include <sys/socket.h>

#define CIPHER_NAME "TLS_AES_128_GCM_SHA256"
#define CIPHER_ID ((const uint8_t[]){0x13, 0x01})
#define KEY_LABEL "weft hw_tcp tls 1"
#define KEY_SIZE 32
#define RECORD_SIZE SSL3_RT_MAX_PLAIN_LENGTH
#define SEAL_SIZE (8 * RECORD_SIZE) /* for one system call */
#define RECORDS_PER_KEY (1u << 22)  /* RFC 8446, 5.5, allows AES-GCM 2^24.5 */

struct tls_context {
    SSL_CTX *ssl;
    BIO_METHOD *method;
};

struct tls {
    SSL *ssl;
    struct pool *pool;
    int fd;
    uint8_t key[KEY_SIZE];

    uint8_t *sealed; /* records that the kernel has yet to take; NULL if there are none */
    size_t sealed_start, sealed_end;
    size_t sealed_plain; /* how many of the caller's bytes they hold */
    uint32_t records;    /* under the present key */

    bool paused;
    bool drained;   /* in this call: the socket has no more */
    int read_error; /* in this call: why OpenSSL got nothing; -1 at the end of the stream */
    int lasting_error;
};

/* ---- The socket, as OpenSSL sees it ---- */

static int keep_sealed(BIO *bio, const char *bytes, size_t length, size_t *taken)
{
    struct tls *tls = BIO_get_data(bio);
    size_t capacity = tls_sealed_size(SEAL_SIZE + RECORD_SIZE);

    if (!tls->sealed)
        tls->sealed = pool_get(tls->pool, capacity);
    if (!tls->sealed || length > capacity - tls->sealed_end)
        return 0;
    memcpy(tls->sealed + tls->sealed_end, bytes, length);
    tls->sealed_end += length;
    *taken = length;
    return 1;
}

static int read_socket(BIO *bio, char *bytes, size_t length, size_t *given)
{
    struct tls *tls = BIO_get_data(bio);

    errno = EAGAIN;
    ssize_t got = tls->drained ? -1 : recv(tls->fd, bytes, length, 0);

    BIO_clear_retry_flags(bio);
    if (got > 0) {
        tls->drained = (size_t)got < length;
        *given = (size_t)got;
        return 1;
    }
    tls->read_error = got == 0 ? -1 : errno == EINTR ? EAGAIN : errno;
    if (tls->read_error == EAGAIN)
        BIO_set_retry_read(bio);
    return 0;
}

static long control(BIO *bio, int command, long number, void *pointer)
{
    return command == BIO_CTRL_FLUSH;
}

/* Returns whether the kernel has all records; if not, errno says why. */
static bool send_sealed(struct tls *tls)
{
    if (!tls->sealed)
        return true;
    ssize_t sent = send(tls->fd, tls->sealed + tls->sealed_start,
                        tls->sealed_end - tls->sealed_start, MSG_NOSIGNAL);
    if (sent < 0)
        return false;
    tls->sealed_start += (size_t)sent;
    if (tls->sealed_start < tls->sealed_end) {
        errno = EAGAIN;
        return false;
    }
    pool_put(tls->pool, tls->sealed);
    tls->sealed = NULL;
    tls->sealed_start = tls->sealed_end = 0;
    return true;
}

/* ---- The key ---- */

static SSL_SESSION *session_with_key(SSL *ssl)
{
    const struct tls *tls = SSL_get_app_data(ssl);
    const SSL_CIPHER *cipher = SSL_CIPHER_find(ssl, CIPHER_ID);
    SSL_SESSION *session = SSL_SESSION_new();

    if (session && cipher && SSL_SESSION_set1_master_key(session, tls->key, KEY_SIZE) &&
        SSL_SESSION_set_cipher(session, cipher) &&
        SSL_SESSION_set_protocol_version(session, TLS1_3_VERSION))
        return session;
    SSL_SESSION_free(session);
    return NULL;
}

/* A listener has one key, so the key's public name need say nothing. */
static int offer_key(SSL *ssl, const EVP_MD *digest, const uint8_t **name, size_t *name_length,
                     SSL_SESSION **session)
{
    *name = (const uint8_t *)KEY_LABEL;
    *name_length = strlen(KEY_LABEL);
    return (*session = session_with_key(ssl)) != NULL;
}

static int find_key(SSL *ssl, const uint8_t *name, size_t name_length, SSL_SESSION **session)
{
    return (*session = session_with_key(ssl)) != NULL;
}

/* ---- Opening and closing ---- */

int tls_context_open(struct tls_context **opened)
{
    struct tls_context *context = calloc(1, sizeof(*context));

    if (!context)
        return weft_fail(WEFT_ERR_NO_MEMORY, "out of memory");
    SSL_CTX *ssl = context->ssl = SSL_CTX_new(TLS_method());
    BIO_METHOD *method = context->method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "hw_tcp");

    if (!ssl || !method || !SSL_CTX_set_min_proto_version(ssl, TLS1_3_VERSION) ||
        !SSL_CTX_set_ciphersuites(ssl, CIPHER_NAME) || !SSL_CTX_set_num_tickets(ssl, 0)) {
        const char *reason = ERR_reason_error_string(ERR_peek_last_error());
        ERR_clear_error();
        tls_context_close(context);
        return weft_fail(WEFT_ERR_SYSTEM, "OpenSSL cannot offer TLS 1.3 with " CIPHER_NAME ": %s",
                         reason ? reason : "no reason given");
    }
    BIO_meth_set_write_ex(method, keep_sealed);
    BIO_meth_set_read_ex(method, read_socket);
    BIO_meth_set_ctrl(method, control);
    /* Always exchange keys, whatever the system's openssl.cnf says, and trust no certificate. */
    SSL_CTX_clear_options(ssl, SSL_OP_ALLOW_NO_DHE_KEX | SSL_OP_ENABLE_MIDDLEBOX_COMPAT);
    SSL_CTX_set_verify(ssl, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_session_cache_mode(ssl, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_mode(ssl, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_psk_use_session_callback(ssl, offer_key);
    SSL_CTX_set_psk_find_session_callback(ssl, find_key);
    *opened = context;
    return WEFT_OK;
}

void tls_context_close(struct tls_context *context)
{
    if (!context)
        return;
    SSL_CTX_free(context->ssl);
    BIO_meth_free(context->method);
    free(context);
}

struct tls *tls_open(struct tls_context *context, struct pool *pool, int fd,
                     const struct weft_identity *listener, bool listening)
{
    struct tls *tls = malloc(sizeof(*tls));
    BIO *bio;

    if (!tls)
        return NULL;
    *tls = (struct tls){.ssl = SSL_new(context->ssl), .pool = pool, .fd = fd};
    if (!tls->ssl || !SSL_set_app_data(tls->ssl, tls) ||
        !HMAC(EVP_sha256(), listener->secret, WEFT_SECRET_SIZE, (const uint8_t *)KEY_LABEL,
              strlen(KEY_LABEL), tls->key, NULL) ||
        !(bio = BIO_new(context->method))) {
        ERR_clear_error();
        tls_close(tls);
        return NULL;
    }
    BIO_set_data(bio, tls);
    BIO_set_init(bio, 1);
    SSL_set_bio(tls->ssl, bio, bio);
    if (listening) {
        SSL_set_verify(tls->ssl, SSL_VERIFY_NONE, NULL); /* it has no certificate to go on with */
        SSL_set_accept_state(tls->ssl);
    } else {
        SSL_set_connect_state(tls->ssl);
    }
    return tls;
}

void tls_close(struct tls *tls)
{
    if (!tls)
        return;
    SSL_free(tls->ssl);
    pool_put(tls->pool, tls->sealed);
    OPENSSL_cleanse(tls->key, KEY_SIZE);
    free(tls);
}

static void begin_reading(struct tls *tls)
{
    tls->drained = tls->paused;
    tls->read_error = 0;
}

enum greeter_result tls_shake(struct tls *tls)
{
    begin_reading(tls);
    bool done = SSL_do_handshake(tls->ssl) == 1;
    bool said = send_sealed(tls); /* a new socket always has room */

    ERR_clear_error();
    if (done ? !SSL_session_reused(tls->ssl) : !tls->read_error)
        return GREETER_STRANGER;
    if (!said || (!done && tls->read_error != EAGAIN))
        return GREETER_ENDED;
    return done ? GREETER_PROVEN : GREETER_PENDING;
}

/* ---- Sending ---- */

struct cursor {
    const struct iovec *iov, *end;
    size_t offset;
};

static void skip(struct cursor *cursor, size_t length)
{
    cursor->offset += length;
    while (cursor->iov < cursor->end && cursor->offset >= cursor->iov->iov_len)
        cursor->offset -= cursor->iov++->iov_len;
}

/* The next record's bytes: in place if they are in one stretch, else gathered in `spare`. */
static size_t next_record(struct cursor *cursor, uint8_t *spare, const uint8_t **record)
{
    size_t length = 0;

    *record = spare;
    while (cursor->iov < cursor->end && length < RECORD_SIZE) {
        const uint8_t *bytes = (const uint8_t *)cursor->iov->iov_base + cursor->offset;
        size_t part = cursor->iov->iov_len - cursor->offset;

        part = part < RECORD_SIZE - length ? part : RECORD_SIZE - length;
        skip(cursor, part);
        if (length == 0 && (part == RECORD_SIZE || cursor->iov == cursor->end))
            *record = bytes;
        else
            memcpy(spare + length, bytes, part);
        length += part;
    }
    return length;
}

static bool seal(struct tls *tls, struct cursor *cursor)
{
    uint8_t spare[RECORD_SIZE];

    while (cursor->iov < cursor->end && tls->sealed_plain < SEAL_SIZE) {
        const uint8_t *record;
        size_t length = next_record(cursor, spare, &record);

        if ((++tls->records % RECORDS_PER_KEY == 0 &&
             !SSL_key_update(tls->ssl, SSL_KEY_UPDATE_NOT_REQUESTED)) ||
            !SSL_write_ex(tls->ssl, record, length, &length)) {
            ERR_clear_error();
            errno = tls->lasting_error > 0 ? tls->lasting_error : EPIPE;
            return false;
        }
        tls->sealed_plain += length;
    }
    return true;
}

ssize_t tls_send(struct tls *tls, const struct iovec *iov, unsigned count)
{
    struct cursor cursor = {iov, iov + count};
    size_t sent = 0;

    skip(&cursor, tls->sealed_plain);
    do {
        if ((!tls->sealed_plain && !seal(tls, &cursor)) || !send_sealed(tls))
            return sent && errno == EAGAIN ? (ssize_t)sent : -1;
        sent += tls->sealed_plain;
        tls->sealed_plain = 0;
    } while (cursor.iov < cursor.end);
    return (ssize_t)sent;
}

size_t tls_unreported(const struct tls *tls)
{
    return tls->sealed_plain;
}

/* ---- Receiving ---- */

/* Its buffer stays at one record, since OpenSSL moves all that is left in it after each. */
void tls_read_ahead(struct tls *tls, bool paused)
{
    SSL_set_read_ahead(tls->ssl, 1);
    tls->paused = paused;
}

/* What ends the stream is kept for the call after the one that returns the last good bytes. */
ssize_t tls_receive(struct tls *tls, const struct iovec *iov, unsigned count)
{
    struct cursor cursor = {iov, iov + count};
    size_t total = 0;

    begin_reading(tls);
    for (size_t got; cursor.iov < cursor.end && !tls->lasting_error; total += got) {
        if (!SSL_read_ex(tls->ssl, (uint8_t *)cursor.iov->iov_base + cursor.offset,
                         cursor.iov->iov_len - cursor.offset, &got)) {
            if (tls->read_error != EAGAIN) {
                tls->lasting_error = tls->read_error ? tls->read_error : EBADMSG;
                ERR_clear_error();
                shutdown(tls->fd, SHUT_RD); /* so that it stays readable until that is told */
            }
            break;
        }
        skip(&cursor, got);
    }
    if (total || tls->lasting_error < 0)
        return (ssize_t)total;
    errno = tls->lasting_error ? tls->lasting_error : EAGAIN;
    return -1;
}
