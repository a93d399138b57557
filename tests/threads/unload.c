/* A host that unloads the library, or exits, with a context open and its thread at work. */
#include <dlfcn.h>
#include <err.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <weft/weft.h>

#define CALL(name, ...)                                                                            \
    (((__typeof__(name) *)dlsym(library, #name))(__VA_ARGS__) < 0 ? errx(1, #name) : (void)0)

static void ignore(void *arg, const struct weft_completion *completion)
{
}

static void *load_and_leave_open(const char *path)
{
    void *library = dlopen(path, RTLD_NOW);
    const char *settings[] = {"progress.thread=yes", "weft.hardware=hw_shm",
                              "peer.probe_interval=4ms", NULL};
    struct weft_context *context;
    struct weft_address address;
    struct weft_ep *ep;
    weft_peer_t self;

    if (!library)
        errx(1, "%s", dlerror());
    CALL(weft_context_open,
         &(struct weft_context_attr){sizeof(struct weft_context_attr), .settings = settings},
         &context);
    CALL(weft_ep_open, context, &(struct weft_ep_attr){sizeof(struct weft_ep_attr), ignore}, &ep);
    ((__typeof__(weft_ep_address) *)dlsym(library, "weft_ep_address"))(ep, &address);
    CALL(weft_peer_insert, ep, &address, NULL, &self);
    CALL(weft_send, ep, self, "x", 1, 0, 0, 0, NULL);
    return library;
}

static nlink_t count_threads(void)
{
    struct stat tasks;

    return stat("/proc/self/task", &tasks) == 0 ? tasks.st_nlink - 2 : 0;
}

/* Stands for the clean-up of a library below Weft. A joined thread takes a moment to vanish. */
static void require_no_threads(void)
{
    for (int naps = 0; count_threads() != 1; naps++, usleep(1000)) {
        if (naps == 5000) {
            warnx("a thread still runs while the process cleans up");
            _exit(1);
        }
    }
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: unload LIBRARY");
    atexit(require_no_threads);
    dlclose(load_and_leave_open(argv[1]));
    usleep(20000);
    load_and_leave_open(argv[1]);
    usleep(5000);
    return 0;
}
