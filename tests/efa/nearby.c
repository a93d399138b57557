/* The choice of a device, on a made-up sysfs and on the software device. */
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <weft/kit/nearby.h>

#include "host.h"

SUITE(nearby);

/* Within the fabric's directory, which goes when the launcher ends. */
static char *make_path(const char *relative)
{
    char *path = test_alloc(PATH_MAX);

    snprintf(path, PATH_MAX, "%s/sys-%d/%s", getenv("WEFT_EFASIM_FABRIC"), getpid(), relative);
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    return path;
}

static void put(const char *relative, const char *format, int value)
{
    FILE *file = fopen(make_path(relative), "w");

    require(file && fprintf(file, format, value) >= 0 && fclose(file) == 0);
}

/* Three nodes in a row, with this process bound to the last. */
static void make_nodes(void)
{
    const int cpu = sched_getcpu();
    cpu_set_t only;

    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    require(sched_setaffinity(0, sizeof(only), &only) == 0);
    put("devices/system/node/online", "0-1,%d\n", 4);
    put("devices/system/node/node0/cpulist", "%d-2000\n", cpu + 1);
    put("devices/system/node/node1/cpulist", "%d\n", 2001);
    put("devices/system/node/node4/cpulist", "2002-2005,%d\n", cpu);
    put("devices/system/node/node0/distance", "10 20 %d\n", 30);
    put("devices/system/node/node1/distance", "20 10 %d\n", 20);
    put("devices/system/node/node4/distance", "30 20 %d\n", 10);
}

static struct nearby make_device(const char *name, const char *bridges, int node)
{
    char pci[64], class[64], file[96];

    snprintf(pci, sizeof(pci), "devices/pci/%s%s", bridges, name);
    snprintf(class, sizeof(class), "class/infiniband/%s", name);
    snprintf(file, sizeof(file), "%s/numa_node", pci);
    put(file, "%d\n", node);
    snprintf(file, sizeof(file), "%s/device", class);
    require(symlink(make_path(pci), make_path(file)) == 0);
    return (struct nearby){make_path(class), 2, (void *)name};
}

TEST(nearby, equals_fill_in_turn_and_farther_devices_take_the_overflow)
{
    struct nearby devices[] = {make_device("far", "", 0), make_device("deep", "switch/", 4),
                               make_device("next", "", 1), make_device("near", "", 4)};
    const char *expected[] = {"near", "deep", "near", "deep", "next", "next", "far", "far"};
    int seats[COUNT(expected)];

    make_nodes();
    for (size_t i = 0; i < COUNT(expected); i++) {
        seats[i] = nearby_choose(devices, COUNT(devices));
        require_text(devices[0].item, expected[i]);
    }
    require_eq(nearby_choose(devices, COUNT(devices)), -1);
    require_text(devices[0].item, "near");

    require(close(seats[3]) == 0);
    require(nearby_choose(devices, COUNT(devices)) >= 0);
    require_text(devices[0].item, "deep");
}
