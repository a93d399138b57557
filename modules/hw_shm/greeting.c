/* The first message each way on a connection, and the files that travel with it. */
#include "shm.h"

union file_space {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(HELLO_FILES * sizeof(int))];
};

static int send_with_files(int socket, struct greeting *greeting, const int *files, int count)
{
    struct iovec body = {greeting, sizeof(*greeting)};
    union file_space space = {.bytes = {0}};
    struct msghdr message = {.msg_iov = &body,
                             .msg_iovlen = 1,
                             .msg_control = &space,
                             .msg_controllen = CMSG_SPACE(count * sizeof(int))};

    space.header.cmsg_len = CMSG_LEN(count * sizeof(int));
    space.header.cmsg_level = SOL_SOCKET;
    space.header.cmsg_type = SCM_RIGHTS;
    memcpy(space.bytes + CMSG_LEN(0), files, count * sizeof(int));
    return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? errno : 0;
}

/* A hello if there is a ring, else a welcome. */
int greeting_send(const struct peer *peer, int socket, int ring_fd)
{
    const struct shm *shm = peer->port->shm;
    const struct weft_address *address = peer->port->public->address;
    int files[] = {[TABLE_FILE] = shm->table_fd, [RING_FILE] = ring_fd};
    struct greeting greeting = {.magic = GREETING_MAGIC,
                                .nonce = *shm->nonce,
                                .nonce_address = (uintptr_t)shm->nonce,
                                .table_fd = shm->table_fd,
                                .your_pid = socket_pid(socket),
                                .offers_memory = shm->cross_memory};

    if (ring_fd < 0)
        return send_with_files(socket, &greeting, files, WELCOME_FILES);
    greeting.ring_capacity = shm->ring_capacity;
    greeting.address_length = address->length;
    memcpy(greeting.address, address->bytes, address->length);
    memcpy(greeting.your_secret, peer->link->identity->secret, WEFT_SECRET_SIZE);
    return send_with_files(socket, &greeting, files, HELLO_FILES);
}

static int files_in(const struct msghdr *message, int files[HELLO_FILES])
{
    const struct cmsghdr *header = CMSG_FIRSTHDR(message);

    if (!header || header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS)
        return 0;
    size_t size = header->cmsg_len - CMSG_LEN(0);
    memcpy(files, CMSG_DATA(header), size);
    return size / sizeof(int);
}

/* Peeking keeps the files on the socket for another try, should descriptors run out. */
int greeting_peek(int socket, struct greeting *greeting, int *files, int count)
{
    struct iovec body = {greeting, sizeof(*greeting)};
    union file_space space;
    struct msghdr message = {
        .msg_iov = &body, .msg_iovlen = 1, .msg_control = &space, .msg_controllen = sizeof(space)};
    int received[HELLO_FILES];

    ssize_t length = recvmsg(socket, &message, MSG_PEEK | MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    /* A reset is reported once, ahead of what is still queued. */
    if (length < 0 && errno == ECONNRESET)
        length = recvmsg(socket, &message, MSG_PEEK | MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (length < 0)
        return errno;

    int found = files_in(&message, received);
    bool cut = message.msg_flags & MSG_CTRUNC;
    bool well_formed = length == sizeof(*greeting) && !(message.msg_flags & MSG_TRUNC) &&
                       greeting->magic == GREETING_MAGIC;
    bool whole = well_formed && found == count && !cut, lifted = true;
    for (int i = 0; i < found; i++) {
        received[i] = descriptor_lift(received[i]);
        lifted &= received[i] >= 0;
    }
    if (whole && lifted) {
        memcpy(files, received, count * sizeof(int));
        return 0;
    }
    for (int i = 0; i < found; i++)
        if (received[i] >= 0)
            close(received[i]);
    if (whole || (well_formed && found < count && cut))
        return EMFILE;
    return length == 0 ? EPIPE : length == 1 ? ENOMSG : EPROTO;
}

void greeting_consume(int socket)
{
    char byte;

    if (recv(socket, &byte, 1, MSG_DONTWAIT) < 0 && errno == ECONNRESET)
        recv(socket, &byte, 1, MSG_DONTWAIT);
}

int greeting_learn(struct peer *peer, const struct greeting *greeting, int table_file)
{
    struct peer_memory *memory = &peer->memory;

    if (memory->table)
        return 0;
    if (greeting->offers_memory && peer->port->shm->cross_memory) {
        int error = table_attach(memory, table_file, greeting->table_fd);

        if (error && !is_shortage(error)) /* rings work without the table */
            return error;
    }
    memory->my_pid = greeting->your_pid;
    memory->nonce = greeting->nonce;
    memory->nonce_address = greeting->nonce_address;
    memory->known = true;
    return 0;
}
