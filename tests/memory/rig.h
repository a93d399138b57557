/* A pair on hardware that pins memory, whose messages all go by read: hw_sim, unless
 * WEFT_TEST_HARDWARE names hw_efa. */
#ifndef TESTS_MEMORY_RIG_H
#define TESTS_MEMORY_RIG_H

#include "suite.h"
#include <sys/mman.h>
#include <unistd.h>
#include <weft/sim.h>

#define LENGTH (256 * KIB)

struct rig {
    struct pair pair;
    const struct weft_sim_service *sim; /* NULL on other hardware */
    struct weft_module *sender;
    uint64_t key; /* that the latest read used */
    void *target;
};

/* `setting` is one more for the sender, or NULL. */
struct rig *rig_open(const char *setting);

/* Sends new bytes from the buffer and checks them. On hw_sim it returns the key they were read
 * with, which is the same as before only if the registration is. */
uint64_t rig_send(struct rig *rig, void *buffer, size_t length);
uint64_t sender_registrations(const struct rig *rig);

/* Private memory, at that address unless it is NULL. */
void *map_at(void *address, size_t length);

#endif
