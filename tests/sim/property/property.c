/* Random mixes of all operations among several endpoints, with random configurations and faults,
 * checked against a model: right bytes, right order, exactly one completion, nothing leaked. Any
 * endpoint may stop calling for seconds, and what it has sent must arrive meanwhile.
 *
 * FIRST_SEED and SEED_COUNT choose the runs. With SEED_COUNT=1 the run tells its story. */
#include "../traces.h"
#include "model.h"
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <weft/config.h>
#include <weft/inspect.h>

#define STEPS 100
#define GIVE_UP_NS 600000000000

extern void __sanitizer_set_death_callback(void (*callback)(void)) __attribute__((weak));

static struct run current;

static void print_traffic(struct run *run, const struct weft_sim_traffic *traffic)
{
    char text[512] = "transfer";

    if (traffic->packet)
        weft_packet_describe(run->actors[traffic->from - 1].context, traffic->packet,
                             traffic->length, traffic->length, text, sizeof text);
    fprintf(stderr, "  %" PRIu64 " us, %u to %u: %s\n", weft_now_ns(run->world) / 1000,
            traffic->from - 1, traffic->to - 1, text);
}

static enum weft_sim_verdict meddle(void *arg, const struct weft_sim_traffic *traffic)
{
    struct run *run = arg;

    if (run->verbose)
        print_traffic(run, traffic);
    digest(&run->digest, weft_now_ns(run->world));
    digest(&run->digest, traffic->from | traffic->to << 8 | traffic->length << 16);
    if (percent(run, run->hold_percent))
        return percent(run, 50) ? WEFT_SIM_HOLD : WEFT_SIM_HOLD_TICKET;
    return traffic->transfer && percent(run, run->deny_percent) ? WEFT_SIM_DENY : WEFT_SIM_PASS;
}

void poll_someone(struct run *run)
{
    struct actor *actor = &run->actors[below(run, run->actor_count)];

    /* Most of these polls are idle, and so move the clock by as much as 20 ms. */
    if (below(run, 1000) < run->away_permille && actor->away_until <= run->polls)
        actor->away_until = run->polls + below(run, 400);
    if (++run->polls >= actor->away_until && actor->ep)
        require(weft_ep_progress(actor->ep) >= 0, "%s", weft_last_error());
    if (percent(run, 4))
        run->sim->release(run->world);
}

static void insert_everyone(struct run *run)
{
    for (unsigned i = 0; i < run->actor_count; i++)
        for (unsigned j = 0; j < run->actor_count; j++)
            actor_peer(&run->actors[i], &run->actors[j]);
}

/* The victim lives on for a while, with its side of what the others have cancelled. */
static void remove_everywhere(struct run *run, struct actor *victim)
{
    for (struct actor *actor = run->actors; actor < run->actors + run->actor_count; actor++) {
        if (actor != victim) {
            owe_directed_receives_again(actor, victim);
            actor_replace_peer(actor, victim);
        }
    }
    for (uint64_t left = below(run, 300); left > 0; left--)
        poll_someone(run);
}

static void strike(struct run *run)
{
    struct actor *victim = &run->actors[below(run, run->actor_count)];
    weft_sim_node_t node = run->sim->node(run->world, &victim->address);
    uint64_t blow = below(run, 3);

    insert_everyone(run);
    run->victim = victim;
    if (percent(run, 25))
        remove_everywhere(run, victim);
    if (run->verbose)
        fprintf(stderr, "%u is %s\n", node - 1, (char *[]){"killed", "silenced", "closed"}[blow]);
    if (blow == 0) {
        require_ok(run->sim->kill(run->world, node));
    } else if (blow == 1) {
        require_ok(run->sim->silence(run->world, node, true));
    } else {
        int status = weft_ep_close(victim->ep);

        require(status == WEFT_OK || status == WEFT_ERR_UNDELIVERED);
        victim->ep = NULL;
    }
}

/* Every message gets its receive, and then one sender stays away until its promises are kept. */
static void walk_away(struct run *run)
{
    struct actor *sender = &run->actors[below(run, run->actor_count)];
    unsigned broken;

    while (run->owed_count)
        post_something_owed(run);
    if (run->verbose)
        fprintf(stderr, "%td stops calling\n", sender - run->actors);
    insert_everyone(run);
    note_promises(sender);
    sender->away_until = UINT32_MAX;
    for (unsigned polls = 0; !promises_are_kept(run, &broken); polls++) {
        require(polls < 200000, "#%u was sent, but waits for its sender to call again", broken);
        poll_someone(run);
    }
    sender->away_until = 0;
}

static void act(struct run *run)
{
    uint64_t strike_at = below(run, 3 * STEPS);
    unsigned polls = ONE_OF(run, 1, 4, 30), swap_percent = ONE_OF(run, 0, 0, 3);

    for (unsigned step = 0; step < STEPS; step++) {
        if (step == strike_at)
            strike(run);
        if (!run->victim && !run->bounces && percent(run, 6))
            walk_away(run);
        if (percent(run, swap_percent))
            actor_reconfigure(&run->actors[below(run, run->actor_count)]);
        if (run->owed_count && percent(run, 20))
            post_something_owed(run);
        else
            post_something(run);
        for (uint64_t left = below(run, polls + 1); left > 0; left--)
            poll_someone(run);
    }
    while (run->owed_count) {
        post_something_owed(run);
        poll_someone(run);
    }
    if (!run->victim)
        insert_everyone(run);
    run->away_permille = 0;
    for (unsigned i = 0; i < run->actor_count; i++)
        run->actors[i].away_until = 0;
}

/* A receive from anyone may be left over, if the message meant for it was the victim's or went
 * into an earlier WEFT_MULTI buffer. */
static const struct deed *first_pending(const struct run *run, bool with_leftovers)
{
    for (const struct deed *deed = run->deeds; deed < run->deeds + run->deed_count; deed++) {
        bool may_be_left = deed->request.flags & WEFT_MULTI ||
                           (run->victim && deed->request.kind == WEFT_RECV && !deed->to);

        if (!deed->completions && !(deed->request.flags & WEFT_INJECT) &&
            deed->from != run->victim && (with_leftovers || !may_be_left))
            return deed;
    }
    return NULL;
}

static bool has_work(const struct weft_stats *stats)
{
    return stats->operations || stats->waiting_bytes;
}

static bool is_busy(struct run *run)
{
    for (struct actor *actor = run->actors; actor < run->actors + run->actor_count; actor++)
        if (actor != run->victim && has_work(weft_ep_stats(actor->ep)))
            return true;
    return run->sim->release(run->world) || run->sim->in_flight(run->world);
}

/* Quiet has to last a while: a bounced packet shows nowhere during its back-off. */
static void drain(struct run *run, bool with_leftovers)
{
    uint64_t now_ns = weft_now_ns(run->world), start_ns = now_ns, busy_at_ns = now_ns;

    for (unsigned round = 0; now_ns - busy_at_ns < 300000000; round++) {
        const struct deed *pending = first_pending(run, with_leftovers);

        for (unsigned i = 0; i < 16; i++)
            poll_someone(run);
        now_ns = weft_now_ns(run->world);
        if (pending || is_busy(run))
            busy_at_ns = now_ns;
        require(now_ns - start_ns < GIVE_UP_NS && round < 100000, "the run is stuck, at #%d",
                pending ? (int)pending->number : -1);
    }
}

static uint64_t run_seed(uint64_t seed, struct variant variant)
{
    struct run *run = &current;

    test_case("FIRST_SEED=%" PRIu64 " SEED_COUNT=1 replays it", seed);
    memset(run, 0, sizeof *run);
    run->seed = seed;
    run->random_state = seed * 0x9e3779b97f4a7c15;
    run->verbose = variant.verbose;
    run->no_plain_messages = variant.no_plain_messages;
    run->way = variant.way;
    run->away_permille = ONE_OF(run, 0, 2, 20);
    run->hold_percent = ONE_OF(run, 0, 2, 15);
    run->deny_percent = ONE_OF(run, 0, 0, 0, 20);
    arena_reset();
    actors_open(run);
    run->sim->watch(run->world, meddle, run);
    act(run);
    drain(run, false);
    for (struct deed *deed = run->deeds; deed < run->deeds + run->deed_count; deed++)
        if (!deed->completions && deed->request.kind == WEFT_RECV && deed->from != run->victim)
            cancel(deed);
    drain(run, true);
    check_quiet_actors(run);
    run->sim->watch(run->world, NULL, NULL);
    actors_close(run);
    check_outcome(run);
    return run->digest ^ run->results;
}

static uint64_t number_from(const char *variable, uint64_t otherwise)
{
    const char *text = getenv(variable);

    return text && *text ? strtoull(text, NULL, 0) : otherwise;
}

static void print_seed(void)
{
    fprintf(stderr, "FIRST_SEED=%" PRIu64 " SEED_COUNT=1 replays this\n", current.seed);
}

static void print_seed_and_die(int signal_number)
{
    print_seed();
    raise(signal_number);
}

static void print_seed_on_a_crash(void)
{
    struct sigaction action = {.sa_handler = print_seed_and_die, .sa_flags = SA_RESETHAND};

    if (__sanitizer_set_death_callback)
        __sanitizer_set_death_callback(print_seed);
    else
        sigaction(SIGSEGV, &action, NULL);
}

/* No time-out: each run bounds itself, and SEED_COUNT may ask for hours of them. */
TestSuite(property);

TEST(property, random_runs_agree_with_the_model)
{
    uint64_t first = number_from("FIRST_SEED", 1), count = number_from("SEED_COUNT", 1500);
    struct weft_context_attr attr = {.size = sizeof attr,
                                     .settings = SETTINGS("weft.hardware=hw_sim")};
    struct weft_config *keeps_modules_loaded;

    print_seed_on_a_crash();
    require_ok(weft_config_open(&attr, &keeps_modules_loaded));
    for (uint64_t seed = first; seed < first + count; seed++)
        run_seed(seed, (struct variant){.verbose = count == 1, .way = ANY_WAY});
    weft_config_close(keeps_modules_loaded);
}

TEST(property, the_same_seed_gives_the_same_run)
{
    uint64_t digests[40];

    for (uint64_t seed = 0; seed < COUNT(digests); seed++) {
        digests[seed] = run_seed(seed, (struct variant){.way = ANY_WAY});
        require(seed == 0 || digests[seed] != digests[seed - 1]);
    }
    for (uint64_t seed = COUNT(digests); seed-- > 0;)
        require_eq(run_seed(seed, (struct variant){.way = ANY_WAY}), digests[seed]);
}

TEST(property, plain_messages_change_no_packet_and_no_completion)
{
    uint64_t first = number_from("FIRST_SEED", 1), count = number_from("SEED_COUNT", 1500);

    for (uint64_t seed = first; seed <= first + (count - 1) / 10; seed++) {
        struct variant with = {.verbose = count == 1, .way = ANY_WAY}, without = with;

        without.no_plain_messages = true;

        uint64_t digest = run_seed(seed, with);

        require_eq(run_seed(seed, without), digest);
    }
}

TEST(property, runs_send_plain_messages_through_every_way_of_posting)
{
    for (unsigned variant = 0; variant < 2 * WAYS; variant++) {
        bool off = variant >= WAYS;

        traces_begin();
        for (uint64_t seed = 1; seed <= (off ? 5 : 20); seed++)
            run_seed(seed, (struct variant){.no_plain_messages = off, .way = variant % WAYS});

        size_t count = count_in(traces_end(), PLAIN_ROUTE_RECORD);

        require(off ? count == 0 : count >= 10, "%zu in variant %u", count, variant);
    }
}
