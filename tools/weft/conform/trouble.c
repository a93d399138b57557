/* The promises that hold when things go wrong. */
#include "conform.h"
#include <dirent.h>
#include <inttypes.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/param.h>
#include <weft/config.h>

#if !__GLIBC_PREREQ(2, 33)
#define mallinfo2 mallinfo /* which counts to 2 GiB */
#endif

static bool can_do_without_module(const struct trial *trial, const struct settings *settings)
{
    struct weft_context_attr attr = trial->attr;
    struct weft_config *config;

    attr.settings = settings->list;
    if (weft_config_open(&attr, &config) != WEFT_OK)
        return false;
    weft_config_close(config);
    return true;
}

/* A route may have no fallback, so an operation may fail here. It may not hang, or lie. */
static void run_handicapped(struct trial *trial, const struct settings *a, const struct settings *b)
{
    struct rig rig;

    rig_open(&rig, trial, a, b);
    rig.turbulent = true;
    for (size_t length = 5; length < 2 << 20; length *= 12) {
        struct job *job = job_random(&rig, length);

        job_start_both_ends(job);
        job_wait_initiator(job);
        if (job->initiator.status != WEFT_OK)
            weft_cancel(rig.b.ep, &job->responder);
        job_wait(job);
    }
    rig_close(&rig);
}

void try_fallback(struct trial *trial)
{
    struct settings settings;

    settings_for_side(&settings, trial, true);
    settings_add(&settings, "memory.max_registrations=0");
    run_handicapped(trial, &settings, NULL);
    run_handicapped(trial, NULL, &settings);

    settings_for_side(&settings, trial, false);
    if (trial->route->own && can_do_without_module(trial, &settings))
        run_handicapped(trial, NULL, &settings);
}

static void start_several(struct rig *rig, unsigned count)
{
    while (count--) {
        struct job *job = job_random(rig, random_length(rig->trial));

        job_start_both_ends(job);
    }
}

static void close_in_mid_transfer(struct trial *trial, bool initiator)
{
    struct rig rig;
    struct side *closing = initiator ? &rig.a : &rig.b;

    rig_open(&rig, trial, NULL, NULL);
    job_run(job_random(&rig, 8));
    rig_pump(&rig, 100);
    start_several(&rig, 6);
    rig_pump(&rig, random_below(trial, 8));
    rig.turbulent = true;
    side_close(closing, trial);
    jobs_forbid(&rig, closing);
    jobs_wait(&rig);
    rig_close(&rig);
}

void try_close(struct trial *trial)
{
    close_in_mid_transfer(trial, trial->seed % 2);
}

/* ---- On the simulator ---- */

static const char *yes_or_no(struct trial *trial)
{
    return random_below(trial, 2) ? "yes" : "no";
}

static void choose_faults(struct settings *settings, struct trial *trial)
{
    settings_for_side(settings, trial, true);
    settings_add(settings, SIMULATOR ".mtu=%d",
                 (WEFT_MIN_MTU << random_below(trial, 5)) +
                     (trial->subject->is_filter ? ROOM_FOR_FILTER : 0));
    settings_add(settings, SIMULATOR ".reorder=%" PRIu64 "us", 1 + random_below(trial, 50));
    settings_add(settings, SIMULATOR ".rnr_percent=%" PRIu64, random_below(trial, 20));
    settings_add(settings, SIMULATOR ".queue_depth=%d", 1 << random_below(trial, 7));
    settings_add(settings, SIMULATOR ".instant=%s", yes_or_no(trial));
    settings_add(settings, SIMULATOR ".reports_death=%s", yes_or_no(trial));
    settings_add(settings, SIMULATOR ".pins_memory=%s", yes_or_no(trial));
}

void try_faults(struct trial *trial)
{
    struct settings settings;
    struct weft_module *provider;
    struct weft_address address;
    struct rig rig;

    choose_faults(&settings, trial);
    rig_open(&rig, trial, &settings, &settings);
    run_burst(&rig, 12);

    const struct weft_sim_service *sim = rig_sim(&rig, &provider);
    struct side *victim = random_below(trial, 2) ? &rig.a : &rig.b;

    start_several(&rig, 4);
    rig_pump(&rig, random_below(trial, 40));
    rig.turbulent = true;
    weft_ep_address(victim->ep, &address);
    must(trial, sim->kill(provider, sim->node(provider, &address)), "killing a peer");
    side_close(victim, trial);
    jobs_wait(&rig);
    rig_close(&rig);
}

static enum weft_sim_verdict spoil(void *arg, const struct weft_sim_traffic *traffic)
{
    struct trial *trial = arg;

    if (traffic->packet && random_below(trial, 6) == 0) {
        size_t reach = random_below(trial, 4) ? MIN(traffic->length, 48) : traffic->length;

        traffic->packet[random_below(trial, reach)] ^= 1 << random_below(trial, 8);
    }
    return WEFT_SIM_PASS;
}

void try_garbage(struct trial *trial)
{
    struct weft_module *provider;
    struct rig rig;

    rig_open(&rig, trial, NULL, NULL);
    job_run(job_random(&rig, 8));
    rig_pump(&rig, 100);

    const struct weft_sim_service *sim = rig_sim(&rig, &provider);

    rig.turbulent = rig.corrupt = true;
    sim->watch(provider, spoil, trial);
    start_several(&rig, 8);
    doing(trial, "taking packets with a flipped bit");
    rig_pump(&rig, 1000);
    sim->watch(provider, NULL, NULL);
    rig_close(&rig);
}

/* ---- Leaks ---- */

/* Present when a sanitizer has replaced the allocator. */
extern size_t __sanitizer_get_current_allocated_bytes(void) __attribute__((weak));

/* The C library counts the blocks in its per-thread cache as used, so fill that up first. */
static size_t heap_in_use(void)
{
    if (__sanitizer_get_current_allocated_bytes)
        return __sanitizer_get_current_allocated_bytes();
    for (size_t size = 24; size <= 1032; size += 16) {
        void *volatile blocks[16];

        for (size_t i = 0; i < COUNT(blocks); i++)
            blocks[i] = malloc(size);
        for (size_t i = 0; i < COUNT(blocks); i++)
            free(blocks[i]);
    }

    struct mallinfo2 heap = mallinfo2();

    return heap.uordblks + heap.hblkhd;
}

static size_t descriptors_in_use(void)
{
    DIR *directory = opendir("/proc/self/fd");
    size_t count = 0;

    while (directory && readdir(directory))
        count++;
    if (directory)
        closedir(directory);
    return count;
}

static void live_once(struct trial *trial)
{
    struct rig rig;

    trial->random_state = trial->seed;
    rig_open(&rig, trial, NULL, NULL);
    run_burst(&rig, 8);
    rig_close(&rig);
    if (!trial->subject->is_hardware) /* real hardware would take its time to drain */
        close_in_mid_transfer(trial, trial->seed % 2);
}

/* What is made once and kept is no leak. What grows in every life of a context is. */
void try_leaks(struct trial *trial)
{
    enum {
        LIVES = 4
    };
    size_t heap = 0, descriptors = 0, heap_growth = SIZE_MAX, descriptor_growth = SIZE_MAX;

    for (int life = 0; life <= LIVES && (heap_growth || descriptor_growth); life++) {
        live_once(trial);

        const size_t descriptors_now = descriptors_in_use(), heap_now = heap_in_use();

        heap_growth = MIN(heap_growth, heap_now - MIN(heap, heap_now));
        descriptor_growth =
            MIN(descriptor_growth, descriptors_now - MIN(descriptors, descriptors_now));
        heap = heap_now;
        descriptors = descriptors_now;
    }
    doing(trial, "opening, using and closing two contexts");
    if (descriptor_growth)
        broken(trial, "%zu more descriptors stayed open each time", descriptor_growth);
    if (heap_growth)
        broken(trial, "at least %zu more bytes stayed allocated each time", heap_growth);
}
