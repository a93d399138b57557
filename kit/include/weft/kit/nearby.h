/* Choosing among a host's adapters: the nearest to this process's CPUs, and among equals the one
 * that the fewest processes have chosen. */
#ifndef WEFT_KIT_NEARBY_H
#define WEFT_KIT_NEARBY_H

#include <stddef.h>

struct nearby {
    const char *path; /* its directory under sysfs's class/, such as ibv_device.ibdev_path */
    unsigned seats;   /* how many can share it before a farther one is better; 0: any number */
    void *item;       /* the caller's own */
    /* Set by nearby_choose(). */
    unsigned numa_distance; /* from the nearest CPU that this process may run on */
    unsigned pci_depth;     /* the bridges above it, which orders equals */
};

/* Puts the choice first, and the others behind it by distance. Returns a descriptor that shows the
 * choice to other processes until it is closed, or -1 if there was no choice or no seat. */
int nearby_choose(struct nearby *devices, size_t count);

#endif
