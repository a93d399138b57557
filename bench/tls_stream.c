/* A bare OpenSSL stream over loopback, with hw_tcp's cipher. Prints MB/s.
 * Usage: tls_stream MESSAGE_BYTES MESSAGES */
#include "bench.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEY_SIZE 32

static unsigned give_key(SSL *ssl, const char *name, unsigned char *key, unsigned room)
{
    memset(key, 1, KEY_SIZE);
    return KEY_SIZE;
}

static unsigned name_key(SSL *ssl, const char *hint, char *name, unsigned name_room,
                         unsigned char *key, unsigned room)
{
    snprintf(name, name_room, "bench");
    return give_key(ssl, name, key, room);
}

static SSL *secure(int fd, bool listening)
{
    SSL_CTX *context = SSL_CTX_new(TLS_method());

    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
    SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256");
    SSL_CTX_set_psk_server_callback(context, give_key);
    SSL_CTX_set_psk_client_callback(context, name_key);
    SSL_CTX_set_read_ahead(context, 1);

    SSL *ssl = SSL_new(context);
    if (!ssl || !SSL_set_fd(ssl, fd) || (listening ? SSL_accept(ssl) : SSL_connect(ssl)) != 1)
        errx(1, "the handshake failed");
    return ssl;
}

static void put(SSL *ssl, const char *bytes, size_t length)
{
    if (!SSL_write_ex(ssl, bytes, length, &length))
        errx(1, "cannot write");
}

static void get(SSL *ssl, char *bytes, size_t length)
{
    for (size_t at = 0, got; at < length; at += got)
        if (!SSL_read_ex(ssl, bytes + at, length - at, &got))
            errx(1, "cannot read");
}

/* As hw_tcp does within a host, it leaves out a congestion control that paces. */
static int loopback_socket(void)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);

    setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", 4);
    return fd;
}

int main(int argc, char **argv)
{
    struct sockaddr_in where = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof(where);
    int fd = loopback_socket();

    if (argc != 3)
        errx(2, "usage: tls_stream MESSAGE_BYTES MESSAGES");
    size_t size = parse_count(argv[1], 1 << 30), count = parse_count(argv[2], 1 << 30);
    if (bind(fd, (struct sockaddr *)&where, length) || listen(fd, 1) ||
        getsockname(fd, (struct sockaddr *)&where, &length))
        err(1, "cannot listen");
    bool listening = fork() == 0;

    take_core(listening);
    fd = listening ? accept(fd, NULL, NULL) : loopback_socket();
    if (!listening && connect(fd, (struct sockaddr *)&where, length))
        err(1, "cannot connect");
    SSL *ssl = secure(fd, listening);
    char *bytes = map_memory(size, MAP_PRIVATE);
    double began_ns = now_ns();

    for (size_t i = 0; i < count; i++)
        listening ? get(ssl, bytes, size) : put(ssl, bytes, size);
    listening ? put(ssl, bytes, 1) : get(ssl, bytes, 1);
    if (!listening)
        printf("%.0f\n", 1e3 * (double)size * (double)count / (now_ns() - began_ns));
    wait(NULL);
    return 0;
}
