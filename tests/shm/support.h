/* What the tests of hw_shm share, beyond the suite's helpers. */
#ifndef TESTS_SHM_SUPPORT_H
#define TESTS_SHM_SUPPORT_H

#include "forbid.h"
#include "layout.h"
#include "suite.h"
#include <stdio.h>
#include <sys/resource.h>

#define NOBODY 65534
#define BY_SOCKET "hw_shm.inbox=no"
#define LARGE (3 * MIB + 1) /* more than one chunk of a transfer */
#define BY_LONGREAD                                                                                \
    "route.longread.priority=1000", "route.longread.min_size=64K", "route.split.enabled=no"

/* A patterned message, and its check. Both wait for the completion. */
void send_pattern(struct node *node, weft_peer_t peer, size_t length, uint64_t tag);
void recv_pattern(struct node *node, weft_peer_t peer, size_t length, uint64_t tag);

/* A body for child_start(): connects with the settings in `arg`, which may be NULL, and sends
 * every message back with its tag until an empty one comes. */
void echo(struct child *parent, void *arg);
void require_echo(struct node *node, weft_peer_t peer, size_t length, uint64_t tag);
void end_echo(struct node *node, weft_peer_t peer);
/* A body that only holds what it inherited. */
void wait_to_be_killed(struct child *parent, void *arg);

/* This process's mappings of the memory files with this name. */
struct shared {
    size_t count;
    size_t resident; /* bytes, in all of them */
    uint8_t *start[8];
};

struct shared shared_named(const char *name);
struct shared shared_rings(void);
size_t address_space(void);
/* For memory that Weft has registered by itself, which takes the first entries. Or NULL. */
struct table_entry *entry_starting_at(const void *start);

/* Lowers the limit of descriptors, and gives up root, which is exempt from several limits. Open
 * the context first: the modules may be where only root can read them. */
void become_ordinary(rlim_t descriptors);

/* Skips the test unless a child could enter such namespaces. */
void need_namespaces(int flags);
/* Lets any process attach to this one, where Yama would not. */
void allow_attach(void);
uint64_t processor_ms(void);

#endif
