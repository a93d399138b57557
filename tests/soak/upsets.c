/* What a worker does to itself: absences, live swaps, resets, outages and removals. */
#include "worker.h"
#include <dlfcn.h>
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define LONGEST_CALM_MS 100
#define LONGEST_ABSENCE_US 20000
#define HIGHEST_DESCRIPTOR 64
/* On EFA, what left before the handshake has arrived by then. */
#define SETTLED_AFTER_ACCESSES 6

static const char *plugged[2];
static char first_rail[WEFT_MAX_NAME];

/* An endpoint has no session with itself, so such a life leaves its sockets alone. */
bool talks_to_itself(void)
{
    return worker.life % 3 == 0;
}

static void swap_routes(void)
{
    check(weft_context_reconfigure(worker.context,
                                   &(struct weft_context_attr){sizeof(struct weft_context_attr),
                                                               .settings = choose_routes()}));
    worker.board->swaps++;
}

static bool survives_a_break(const struct contact *contact)
{
    const char *hardware = weft_peer_hardware(worker.ep, contact->peer);

    return hardware && strcmp(hardware, "hw_shm") != 0 &&
           contact->accesses > SETTLED_AFTER_ACCESSES;
}

static void break_link(const struct contact *contact)
{
    if (!worker.self->reckless && !survives_a_break(contact))
        return;
    check(weft_peer_break_link(worker.ep, contact->peer));
    worker.board->resets++;
}

static bool is_tcp_connection(int fd)
{
    struct sockaddr_storage far = {0};
    socklen_t length = sizeof(far);

    return !getpeername(fd, (struct sockaddr *)&far, &length) && far.ss_family != AF_UNIX;
}

/* Behind Weft's back, in whatever state the connection is. */
static void reset_socket(void)
{
    unsigned first = (unsigned)random();

    for (unsigned i = 0; i < HIGHEST_DESCRIPTOR; i++) {
        int fd = (int)((first + i) % HIGHEST_DESCRIPTOR);

        if (fd > STDERR_FILENO && is_tcp_connection(fd)) {
            worker.board->resets += !shutdown(fd, SHUT_RDWR);
            return;
        }
    }
}

/* On the software EFA device. The first two lives always have rails. */
void plug_devices(void)
{
    const char *(*plug)(const char *keys) = dlsym(RTLD_DEFAULT, "efasim_plug");

    for (long count = worker.life <= 2 ? 2 : random() % 3; plug && count > 0; count--) {
        if (!(plugged[count - 1] = plug("reorder=yes")))
            errx(1, "life %u: cannot plug a device in", worker.life);
    }
}

/* Not the device that all share, nor that of the first rail: an outage would end a first contact.
 */
static void switch_rail(void)
{
    static const char *failed;
    int (*change)(const char *device, const char *keys) = dlsym(RTLD_DEFAULT, "efasim_change");
    const char *device = plugged[(size_t)random() % COUNT(plugged)];

    if (failed) {
        change(failed, "unresponsive=no");
        failed = NULL;
    } else if (device && *first_rail && strcmp(device, first_rail) != 0) {
        failed = device;
        worker.board->resets += !change(failed, "unresponsive=yes");
    }
}

void look_at_rails(void)
{
    static uint64_t counted;
    const struct weft_stats *stats = worker.stats;
    uint64_t bytes = 0;

    for (unsigned i = 0; i < stats->rail_count; i++)
        bytes += stats->rails[i].bytes_sent;
    if (bytes == counted)
        return;
    memcpy(first_rail, stats->rails[0].name, sizeof(first_rail));
    worker.board->rail_bytes += bytes - counted;
    counted = bytes;
}

static void remove_and_insert(struct contact *contact)
{
    check(weft_peer_remove(worker.ep, contact->peer));
    for (long turns = random() % 3; turns > 0; turns--)
        check(weft_ep_wait(worker.ep, 1));
    insert(contact);
    worker.board->removals++;
}

void upset_now_and_then(void)
{
    static uint64_t due_ms;

    if (clock_ms() < due_ms)
        return;

    struct contact *contact = &worker.contacts[random() % WORKERS];
    bool is_other = contact->life && contact->life != worker.life;
    long kind = random() % 6;

    if (kind == 0)
        usleep((useconds_t)(random() % LONGEST_ABSENCE_US));
    else if (kind == 1)
        swap_routes();
    else if (kind == 2 && is_other)
        break_link(contact);
    else if (kind == 3 && !talks_to_itself())
        reset_socket();
    else if (kind == 4 && is_other && worker.self->reckless)
        remove_and_insert(contact);
    else if (kind == 5)
        switch_rail();
    due_ms = clock_ms() + (uint64_t)random() % LONGEST_CALM_MS;
}
