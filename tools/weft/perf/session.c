#include "session.h"
#include "peer.h"
#include "progress.h"
#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weft/config.h>

#define LONGEST_TRIAL (10 * MILLISECOND)
#define RAIL_NEWS_NS (150 * MILLISECOND)

static int give_up(struct session *session)
{
    const char *text;
    int status = lane_diagnose(session->lane, &session->control, &text);

    progress_clear();
    cli_error("%s", text);
    control_send_failure(&session->control, status, text);
    return status == WEFT_ERR_CONFIG ? EXIT_USAGE : EXIT_FAILED;
}

/* ---- The peer ---- */

static int start_child(struct session *session)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return cli_error("cannot make a socket for the peer: %s", strerror(errno));
    control_adopt(&session->control, ends[0]);
    pid_t child = cli_fork_dependent();

    if (child == 0) {
        close(ends[0]);
        exit(peer_serve_parent(session->options, ends[1]));
    }
    int status = child < 0 ? cli_error("cannot start the peer: %s", strerror(errno)) : EXIT_OK;

    session->child = child < 0 ? 0 : child;
    close(ends[1]);
    return status;
}

/* A child that is well closes its endpoints and leaves. One that is stuck or stopped is ended. */
static bool reap_child(pid_t child, uint64_t patience_ns)
{
    uint64_t deadline = now_ns() + patience_ns;
    int status = 0;

    while (waitpid(child, &status, WNOHANG) == 0) {
        if (now_ns() > deadline)
            kill(child, SIGKILL);
        usleep(1000);
    }
    return WIFEXITED(status) && WEXITSTATUS(status) == EXIT_OK;
}

static int call_listener(struct session *session)
{
    const struct options *options = session->options;
    struct weft_context_attr attr = options->cli->attr;

    if (options->compared[0])
        attr.config_file = options->compared[0];
    return control_open(&session->control, &attr, &options->address) ? give_up(session) : EXIT_OK;
}

int session_conduct(const struct options *options, int (*experiment)(struct session *session))
{
    struct session session = {.options = options, .control.fd = -1};
    int status = options->connect ? call_listener(&session) : start_child(&session);

    pin_to_core(0);
    if (status == EXIT_OK) {
        status = experiment(&session);
        control_send(&session.control, &(struct note){.verb = VERB_QUIT});
    }
    progress_clear();
    control_close(&session.control);
    while (session.lane_count)
        lane_close(&session.lanes[--session.lane_count]);
    if (session.child && !reap_child(session.child, (status ? 3 : 30) * SECOND) && !status)
        return cli_error("the peer did not end cleanly");
    return status;
}

/* ---- Lanes and jobs ---- */

static bool hear_answer(struct control *control, struct note *note)
{
    uint32_t verb = note->verb;

    if (!control_receive(control, note) && note->verb != verb)
        control_cut(control, WEFT_ERR_PROTOCOL, "the peer answered out of turn");
    return !control->status;
}

static bool ask(struct control *control, struct note *note)
{
    return !control_send(control, note) && hear_answer(control, note);
}

/* The simulator's world is one process, and its clock is not the one a stopwatch reads. */
static bool is_simulated(struct lane *lane)
{
    const struct weft_stats *stats = weft_ep_stats(lane->ep);

    for (unsigned i = 0; i < stats->hardware_count; i++)
        if (strcmp(stats->hardware[i].name, "hw_sim") == 0)
            return true;
    return false;
}

int session_add_lane(struct session *session, unsigned variant, const char *route)
{
    const struct options *options = session->options;
    struct note note = {.verb = VERB_OPEN, .lane = session->lane_count, .open.variant = variant};
    struct recipe recipe;

    if (session->lane_count == MAX_LANES)
        return cli_error("cannot measure more than %d configurations at once", MAX_LANES);
    recipe_init(&recipe, &options->cli->attr);
    if (options->compared[0])
        recipe.file = options->compared[variant];
    if (route) {
        recipe_prefer(&recipe, route);
        snprintf(note.open.route, sizeof(note.open.route), "%s", route);
    }
    struct lane *lane = session->lane = &session->lanes[session->lane_count++];

    lane_open(lane, &recipe, &session->control);
    lane->drives = true;
    recipe_fini(&recipe);
    if (lane->status)
        return give_up(session);
    if (is_simulated(lane))
        return cli_usage_error("hw_sim lives in one process, on a virtual clock, so there is "
                               "nothing to time; list other hardware in weft.hardware");
    weft_ep_address(lane->ep, &note.open.address);
    if (!ask(&session->control, &note) || lane_connect(lane, &note.open.address))
        return give_up(session);
    return EXIT_OK;
}

static bool begin_job(struct session *session, const struct job *job, struct note *note)
{
    struct lane *lane = session->lane;

    *note = (struct note){
        .verb = VERB_START, .lane = (uint32_t)(lane - session->lanes), .start.job = *job};
    if (lane_prepare(lane, job, &note->start.memory) || !ask(&session->control, note))
        return false;
    lane->remote = note->start.memory;
    return true;
}

static bool finish_job(struct session *session, struct note *note)
{
    note->verb = VERB_FINISH;
    return !control_send(&session->control, note) && loop_await_note(session->lane) &&
           hear_answer(&session->control, note);
}

static bool run_once(struct session *session, const struct job *job, struct samples *samples,
                     uint64_t *elapsed_ns)
{
    struct note note;

    if (!begin_job(session, job, &note))
        return false;
    uint64_t start = now_ns();

    if (!loop_run(session->lane, samples))
        return false;
    uint64_t end = now_ns();

    if (!finish_job(session, &note))
        return false;
    /* Sends complete once they have left, but a stream is over when the peer has it all. */
    if (job->test == TEST_STREAM && job->op == OP_SEND)
        end = now_ns();
    *elapsed_ns += end - start;
    return true;
}

static void add_growth(struct result *result, const struct weft_stats *before)
{
    const struct weft_stats *after = result->stats;

    for (unsigned i = 0; i < after->route_count; i++)
        result->routes[i] += after->routes[i].operations - before->routes[i].operations;
    for (unsigned i = 0; i < after->fallback_count; i++)
        result->fallbacks[i] += after->fallbacks[i].count - before->fallbacks[i].count;
    for (unsigned i = 0; i < after->rail_count; i++) {
        const struct weft_rail_stats *now = &after->rails[i], *then = &before->rails[i];

        result->rails[i].bytes_sent += now->bytes_sent - then->bytes_sent;
        result->rails[i].bytes_received += now->bytes_received - then->bytes_received;
        result->rails[i].failures += now->failures - then->failures;
    }
}

int session_measure(struct session *session, struct lane *lane, const struct job *job,
                    struct result *result, struct samples *samples)
{
    struct weft_stats before = *weft_ep_stats(lane->ep);
    uint64_t most = job_most_at_once(job), total = result->job.count + job->count;
    struct job part = *job;

    session->lane = lane;
    for (uint64_t left = job->count; left; left -= part.count) {
        part.count = left < most ? left : most;
        part.first = session->operations;
        session->operations += part.count;
        if (!run_once(session, &part, samples, &result->elapsed_ns))
            return give_up(session);
    }
    const char *hardware = weft_peer_hardware(lane->ep, lane->peer);

    result->job = *job;
    result->job.count = total;
    result->hardware = hardware ? hardware : "none";
    result->stats = weft_ep_stats(lane->ep);
    add_growth(result, &before);
    return EXIT_OK;
}

/* The peer serves a lane only during a job, so this is one without operations. */
int session_await_rail_news(struct session *session, const struct job *job, struct result *result)
{
    struct lane *lane = session->lane;
    const struct weft_stats before = *weft_ep_stats(lane->ep);
    const struct weft_config *config = weft_context_config(lane->context);
    struct job idle = *job;
    struct note note;

    if (!session->options->json || !before.rail_count ||
        job->size < weft_config_find(config, "peer.stripe_min_size")->number)
        return EXIT_OK;
    idle.count = 0;
    if (!begin_job(session, &idle, &note))
        return give_up(session);
    for (uint64_t end = now_ns() + RAIL_NEWS_NS; now_ns() < end;)
        weft_ep_progress(lane->ep);
    if (!finish_job(session, &note))
        return give_up(session);
    if (result)
        add_growth(result, &before);
    return EXIT_OK;
}

static void fill_time(const struct options *options, struct job *job, double pace_ns)
{
    if (!options->job.count)
        job->count = 1 + (uint64_t)((double)options->time_ns / fmax(pace_ns, 1));
}

int session_take_turn(struct session *session, struct lane *lane, struct job *job,
                      struct result *result, struct samples *samples, double *pace_ns)
{
    uint64_t before_ns = result->elapsed_ns, start = now_ns();
    int status = session_measure(session, lane, job, result, samples);

    *pace_ns = (double)(result->elapsed_ns - before_ns) / (double)job->count;
    fill_time(session->options, job, (double)(now_ns() - start) / (double)job->count);
    return status;
}

/* Doubles the count until the trials take long enough. Their best pace stands, since the first
 * operation also connects, and any trial can be robbed of its core. */
int session_warm_up(struct session *session, struct lane *lane, struct job *job)
{
    double enough_ns = fmin((double)session->options->time_ns / 8, LONGEST_TRIAL);
    uint64_t fewest = job->size > 16 << 20 ? 1 : 8;
    struct job trial = *job;
    double pace_ns = INFINITY;

    for (trial.count = 1;; trial.count *= 2) {
        struct result result = {0};
        uint64_t start = now_ns();
        int status = session_measure(session, lane, &trial, &result, NULL);

        if (status)
            return status;
        if (trial.count > job_most_at_once(job)) /* time also passes between its parts */
            result.elapsed_ns = now_ns() - start;
        pace_ns = fmin(pace_ns, result_ns_per_operation(&result));
        if (job->count && trial.count >= job->count)
            break;
        if (trial.count >= fewest && pace_ns * (double)trial.count >= enough_ns)
            break;
        if (trial.count >= fewest && result.elapsed_ns > 10 * LONGEST_TRIAL) {
            pace_ns = result_ns_per_operation(&result); /* the machine is busy to stay */
            break;
        }
    }
    fill_time(session->options, job, pace_ns);
    return session_await_rail_news(session, job, NULL);
}
