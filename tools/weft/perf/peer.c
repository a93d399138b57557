#include "peer.h"
#include "loops.h"
#include <sched.h>

struct peer {
    const struct options *options;
    struct control control;
    struct lane *lane; /* the one last used */
    unsigned lane_count;
    struct lane lanes[MAX_LANES];
};

void pin_to_core(unsigned rank)
{
    cpu_set_t allowed, chosen;

    if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0 || CPU_COUNT(&allowed) < 2)
        return;
    CPU_ZERO(&chosen);
    for (int core = 0; !CPU_COUNT(&chosen); core++)
        if (CPU_ISSET(core, &allowed) && rank-- == 0)
            CPU_SET(core, &chosen);
    sched_setaffinity(0, sizeof(chosen), &chosen);
}

static bool refuse(struct peer *peer)
{
    control_cut(&peer->control, WEFT_ERR_PROTOCOL, "the client asked for something malformed");
    return false;
}

static bool open_lane(struct peer *peer, struct note *note)
{
    const struct options *options = peer->options;
    struct recipe recipe;

    if (note->lane != peer->lane_count || note->lane == MAX_LANES || note->open.variant > 1 ||
        note->open.route[WEFT_MAX_NAME - 1])
        return refuse(peer);
    recipe_init(&recipe, &options->cli->attr);
    if (options->compared[0])
        recipe.file = options->compared[note->open.variant];
    if (options->peer_config)
        recipe.file = options->peer_config;
    if (note->open.route[0])
        recipe_prefer(&recipe, note->open.route);
    for (unsigned i = 0; i < options->peer_setting_count; i++)
        recipe_add(&recipe, "%s", options->peer_settings[i]);

    peer->lane = &peer->lanes[peer->lane_count++];
    lane_open(peer->lane, &recipe, &peer->control);
    recipe_fini(&recipe);
    if (peer->lane->status || lane_connect(peer->lane, &note->open.address))
        return false;
    weft_ep_address(peer->lane->ep, &note->open.address);
    return !control_send(&peer->control, note);
}

static bool is_well_formed(const struct job *job)
{
    return job->test < TEST_COUNT && job->op < OP_COUNT && job->content < CONTENT_COUNT &&
           job->memory < MEMORY_COUNT && job->window >= 1 && job->window <= MAX_WINDOW &&
           job->size <= MAX_SIZE && job->count <= job_most_at_once(job);
}

static bool run_job(struct peer *peer, struct note *note)
{
    struct control *control = &peer->control;

    if (note->lane >= peer->lane_count || !is_well_formed(&note->start.job))
        return refuse(peer);
    struct lane *lane = peer->lane = &peer->lanes[note->lane];

    lane->remote = note->start.memory;
    if (lane_prepare(lane, &note->start.job, &note->start.memory))
        return false;
    loop_stock_target(lane);
    return !control_send(control, note) && loop_run(lane, NULL) && loop_await_note(lane) &&
           !control_receive(control, note) && (note->verb == VERB_FINISH || refuse(peer)) &&
           loop_audit_target(lane) && !control_send(control, note);
}

static bool obey(struct peer *peer)
{
    struct note note;

    while (!control_receive(&peer->control, &note)) {
        if (note.verb == VERB_QUIT)
            return true;
        if (!(note.verb == VERB_OPEN    ? open_lane(peer, &note)
              : note.verb == VERB_START ? run_job(peer, &note)
                                        : refuse(peer)))
            break;
    }
    return false;
}

static int serve(struct peer *peer)
{
    int exit_status = EXIT_OK;

    pin_to_core(1);
    if (!obey(peer)) {
        const char *text;
        int status = lane_diagnose(peer->lane, &peer->control, &text);

        control_send_failure(&peer->control, status, text);
        exit_status = peer->options->listen ? cli_error("%s", text) : EXIT_FAILED;
    }
    control_close(&peer->control);
    while (peer->lane_count)
        lane_close(&peer->lanes[--peer->lane_count]);
    return exit_status;
}

int peer_serve_parent(const struct options *options, int fd)
{
    struct peer peer = {.options = options};

    control_adopt(&peer.control, fd);
    return serve(&peer);
}

int peer_listen(const struct options *options)
{
    struct peer peer = {.options = options};
    struct weft_address address;
    char text[WEFT_MAX_ADDRESS_TEXT];

    /* The control line overrides some settings. A fault in them should not wait for a client. */
    int status = cli_check_configuration(options->cli);

    if (status)
        return status;
    if ((status = control_open(&peer.control, &options->cli->attr, NULL))) {
        status = cli_weft_error(status);
        control_close(&peer.control);
        return status;
    }
    weft_ep_address(peer.control.ep, &address);
    weft_address_format(&address, text);
    puts(text);
    fflush(stdout);
    return serve(&peer);
}
