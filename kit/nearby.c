/* Distances come from sysfs. A seat is a name in the abstract socket namespace: only one process
 * can hold it, and the kernel frees it when that process ends. Nothing listens on it. */
#include <limits.h>
#include <sched.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>
#include <weft/hardware.h>
#include <weft/kit/descriptor.h>
#include <weft/kit/nearby.h>

#define LOCAL_DISTANCE 10 /* ACPI's figure for a node to itself */
#define MAX_SEATS 4096
#define MAX_CPUS 8192
#define LINE_SIZE 4096

/* Empty if the file cannot be read. */
WEFT_PRINTF(2, 3) static void read_line(char line[LINE_SIZE], const char *format, ...)
{
    char path[PATH_MAX];
    va_list args;

    va_start(args, format);
    vsnprintf(path, sizeof(path), format, args);
    va_end(args);

    FILE *file = fopen(path, "re");
    if (!file || !fgets(line, LINE_SIZE, file))
        line[0] = '\0';
    if (file)
        fclose(file);
}

/* Takes the next range from a list such as "0-3,8". */
static bool next_range(char **list, unsigned long *first, unsigned long *last)
{
    char *start = *list + (**list == ',');

    *first = *last = strtoul(start, list, 10);
    if (**list == '-')
        *last = strtoul(*list + 1, list, 10);
    return *list != start;
}

static bool may_run_on(char *cpu_list)
{
    cpu_set_t allowed[MAX_CPUS / CPU_SETSIZE];

    if (sched_getaffinity(0, sizeof(allowed), allowed) != 0)
        return true;
    for (unsigned long cpu, last; next_range(&cpu_list, &cpu, &last);)
        for (; cpu <= last && cpu < MAX_CPUS; cpu++)
            if (CPU_ISSET_S(cpu, sizeof(allowed), allowed))
                return true;
    return false;
}

/* A device that names no node is as near as any. */
static unsigned numa_distance(const char *path)
{
    const char *class = strstr(path, "/class/");
    char line[LINE_SIZE], online[LINE_SIZE], row[LINE_SIZE], nodes[PATH_MAX];
    char *node_list = online, *distances = row;
    unsigned long nearest = UINT_MAX;

    read_line(line, "%s/device/numa_node", path);
    if (!class || line[0] < '0')
        return LOCAL_DISTANCE;
    snprintf(nodes, sizeof(nodes), "%.*s/devices/system/node", (int)(class - path), path);
    read_line(online, "%s/online", nodes);
    read_line(row, "%s/node%lu/distance", nodes, strtoul(line, NULL, 10));

    /* The row has a figure for each node that is online. */
    for (unsigned long node, last; next_range(&node_list, &node, &last);) {
        for (unsigned long distance; node <= last; node++) {
            if (!(distance = strtoul(distances, &distances, 10)))
                break;
            read_line(line, "%s/node%lu/cpulist", nodes, node);
            if (distance < nearest && may_run_on(line))
                nearest = distance;
        }
    }
    return nearest == UINT_MAX ? LOCAL_DISTANCE : nearest;
}

/* Each bridge above a device is a directory above it. */
static unsigned pci_depth(const char *path)
{
    char link[PATH_MAX], real[PATH_MAX];
    unsigned depth = 0;

    snprintf(link, sizeof(link), "%s/device", path);
    for (const char *at = realpath(link, real); at && (at = strchr(at + 1, '/'));)
        depth++;
    return depth;
}

static int nearer(const void *left, const void *right)
{
    const struct nearby *a = left, *b = right;

    if (a->numa_distance != b->numa_distance)
        return a->numa_distance < b->numa_distance ? -1 : 1;
    if (a->pci_depth != b->pci_depth)
        return a->pci_depth < b->pci_depth ? -1 : 1;
    return strverscmp(a->path, b->path);
}

static bool take_seat(int fd, const struct nearby *device, unsigned seat)
{
    static const uint8_t no_secret[WEFT_SECRET_SIZE];
    struct sockaddr_un name = {AF_UNIX};

    if (device->seats && seat >= device->seats)
        return false;
    snprintf(name.sun_path + 1, sizeof(name.sun_path) - 1, "weft-seat-%llx-%u",
             (unsigned long long)weft_secret_hash(no_secret, device->path, strlen(device->path)),
             seat);
    return bind(fd, (struct sockaddr *)&name,
                offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name.sun_path + 1)) == 0;
}

/* Each of the equals fills a seat before any fills its next. */
static struct nearby *sit_among(int fd, struct nearby *first, const struct nearby *end)
{
    for (unsigned seat = 0; seat < MAX_SEATS; seat++)
        for (struct nearby *device = first; device < end; device++)
            if (take_seat(fd, device, seat))
                return device;
    return NULL;
}

int nearby_choose(struct nearby *devices, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        devices[i].numa_distance = numa_distance(devices[i].path);
        devices[i].pci_depth = pci_depth(devices[i].path);
    }
    if (count < 2)
        return -1;
    qsort(devices, count, sizeof(*devices), nearer);

    int fd = descriptor_lift(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (fd < 0)
        return -1;
    for (struct nearby *first = devices, *end = first; first < devices + count; first = end) {
        while (end < devices + count && end->numa_distance == first->numa_distance)
            end++;

        struct nearby *seated = sit_among(fd, first, end);
        if (seated) {
            struct nearby choice = *seated;

            memmove(devices + 1, devices, (seated - devices) * sizeof(*devices));
            devices[0] = choice;
            return fd;
        }
    }
    close(fd);
    return -1;
}
