/* The promises that only filters make. */
#include "conform.h"
#include <string.h>
#include <sys/param.h>

#define LONGEST_SAMPLE 512

void try_alone(struct trial *trial)
{
    struct settings without;
    struct rig rig;

    settings_for_side(&without, trial, true);
    settings_add(&without, "weft.filters=");
    rig_open(&rig, trial, NULL, &without);
    job_run(job_random(&rig, 8));
    job_run(job_reverse(job_random(&rig, 8)));
    run_burst(&rig, 8);
    rig_close(&rig);
}

struct sample {
    weft_sim_node_t from, to;
    uint8_t bytes[LONGEST_SAMPLE];
    size_t length;
};

static enum weft_sim_verdict keep_last(void *arg, const struct weft_sim_traffic *traffic)
{
    struct sample *sample = arg;

    if (traffic->packet) {
        *sample = (struct sample){traffic->from, traffic->to,
                                  .length = MIN(traffic->length, LONGEST_SAMPLE)};
        memcpy(sample->bytes, traffic->packet, sample->length);
    }
    return WEFT_SIM_PASS;
}

/* In a numbered session, so that the first refusal is not the end of it. */
void try_stumps(struct trial *trial)
{
    struct weft_module *provider;
    struct settings numbered;
    struct sample sample = {0};
    struct rig rig;

    settings_for_side(&numbered, trial, true);
    settings_add(&numbered, SIMULATOR ".loses_packets=yes");
    rig_open(&rig, trial, &numbered, &numbered);

    const struct weft_sim_service *sim = rig_sim(&rig, &provider);

    sim->watch(provider, keep_last, &sample);
    job_run(job_random(&rig, 8));
    rig_pump(&rig, 100);
    sim->watch(provider, NULL, NULL);
    for (size_t length = 1; length < sample.length; length++) {
        doing(trial, "taking the first %zu bytes of a packet of %zu", length, sample.length);
        must(trial, sim->inject(provider, sample.from, sample.to, sample.bytes, length),
             "sending them");
        rig_pump(&rig, 4);
    }
    job_run(job_random(&rig, 8));
    rig_close(&rig);
}
