/* Joins the fabric, and does the kernel's part when a process ends without closing its device.
 *
 * An open context holds a record lock on one byte of the fabric's file. The kernel drops such a
 * lock on exit and on exec, and a forked child does not inherit it. */
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "sim.h"

struct process self;

static int fabric_fd;

void complain(const char *format, ...)
{
    char text[512];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    fprintf(stderr, "weft efasim: %s\n", text);
}

static void forget_parent(void)
{
    self = (struct process){.fabric = self.fabric, .directory = self.directory};
    engine_forget();
}

static void join(void)
{
    static char directory[IBV_SYSFS_PATH_MAX - sizeof(SYSFS_DEVICE_PATH)];
    const char *given = getenv(ENV_FABRIC);

    if (!given) {
        complain("no device: start this program with `weft efasim -- COMMAND`");
        return;
    }
    snprintf(directory, sizeof(directory), "%s", given);
    self.directory = directory;
    self.fabric = fabric_attach(directory, &fabric_fd);
    if (self.fabric)
        pthread_atfork(NULL, NULL, forget_parent);
    else
        complain("no device: cannot join the fabric in %s: %s", directory, strerror(errno));
}

bool process_join(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, join);
    return self.fabric != NULL;
}

static struct flock record(owner_t owner, short type)
{
    return (struct flock){.l_type = type, .l_whence = SEEK_SET, .l_start = owner, .l_len = 1};
}

static int claim_owner(struct context *context)
{
    for (int owner = 1; owner < FABRIC_CONTEXTS; owner++) {
        struct flock claim = record(owner, F_WRLCK);

        if (self.fabric->contexts[owner].pid || fcntl(fabric_fd, F_SETLK, &claim) != 0)
            continue;
        self.fabric->contexts[owner] = (struct fabric_context){getpid(), context->device};
        self.contexts[owner] = context;
        self.context_count++;
        context->owner = owner;
        return 0;
    }
    return ENOMEM;
}

int owner_open(struct context *context)
{
    /* Peers copy to and from this process. Yama lets them once it names a common ancestor. */
    prctl(PR_SET_PTRACER, self.fabric->launcher);

    lock();
    owners_reap();
    int error = claim_owner(context);
    unlock();
    return error;
}

void owner_close(struct context *context)
{
    struct flock release = record(context->owner, F_UNLCK);

    lock();
    for (int slot = 0; slot < FABRIC_QPS; slot++)
        if (self.qps[slot] && self.fabric->qps[slot].owner == context->owner)
            engine_cancel(self.qps[slot]);
    owner_release(context->owner);
    fcntl(fabric_fd, F_SETLK, &release);
    self.contexts[context->owner] = NULL;
    self.context_count--;
    unlock();
}

bool owner_is_alive(owner_t owner)
{
    struct flock probe = record(owner, F_WRLCK);

    return self.contexts[owner] || fcntl(fabric_fd, F_GETLK, &probe) != 0 ||
           probe.l_type != F_UNLCK;
}

void owner_release(owner_t owner)
{
    struct fabric *fabric = self.fabric;

    for (int slot = 0; slot < FABRIC_QPS; slot++) {
        if (fabric->qps[slot].owner == owner) {
            fabric->qps[slot].owner = 0;
            self.qps[slot] = NULL;
        }
    }
    for (int slot = 0; slot < FABRIC_CQS; slot++) {
        if (fabric->cqs[slot].owner == owner) {
            fabric->cqs[slot].owner = 0;
            self.cqs[slot] = NULL;
        }
    }
    for (uint32_t slot = 0; slot < fabric->regions_end; slot++)
        if (fabric->regions[slot].owner == owner)
            region_release(slot);
    for (int slot = 0; slot < FABRIC_PDS; slot++)
        if (fabric->pds[slot].owner == owner)
            fabric->pds[slot].owner = 0;
    fabric->contexts[owner].pid = 0;
}

void owners_reap(void)
{
    for (int owner = 1; owner < FABRIC_CONTEXTS; owner++)
        if (self.fabric->contexts[owner].pid && !owner_is_alive(owner))
            owner_release(owner);
}
