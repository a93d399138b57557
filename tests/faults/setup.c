/* Fails each allocation and system call in turn, from opening a context to the first messages.
 * Weft must go on regardless or give an error with a text, and must leave nothing behind. */
#include "inject.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <weft/config.h>

#define LENGTH (300 << 10) /* enough for the hardware's own reads and writes */
#define PATIENCE_S 30

#define require(condition) ((condition) ? (void)0 : give_up(__LINE__, #condition))
/* Only one call fails, so a second try has to work. */
#define step(call) require((call) == WEFT_OK || (is_clean_error() && (call) == WEFT_OK))

struct side {
    struct weft_ep *ep;
    struct weft_address address;
    weft_peer_t peer;
    void *buffer;
    unsigned pending, failures;
};

static const char *hardware;
static const char *settings[2];
static unsigned turn, errors;

static _Noreturn void give_up(int line, const char *condition)
{
    fprintf(stderr, "%s, call %u (%s), line %d: not true: %s\nlast error: %s\n", hardware, turn,
            fault_met() ? fault_met() : "none", line, condition, weft_last_error());
    _Exit(EXIT_FAILURE);
}

/* Leaves a known text, so that an error which sets none is found out. */
static void mark_error_text(void)
{
    weft_address_check(NULL);
}

static bool is_fresh(const char *text)
{
    return text && *text && !strstr(text, "weft_address_check") && !strstr(text, "Success");
}

static bool is_clean_error(void)
{
    errors++;
    printf("%s, call %u (%s): %s\n", hardware, turn, fault_met(), weft_last_error());
    return fault_met() && is_fresh(weft_last_error());
}

static void complete(void *arg, const struct weft_completion *completion)
{
    struct side *side = arg;

    side->pending -= completion->kind != WEFT_EVENT;
    if (completion->status == WEFT_OK)
        return;
    printf("%s, call %u (%s): %s\n", hardware, turn, fault_met(), completion->error);
    require(fault_met() && is_fresh(completion->error));
    side->failures++;
}

static void ignore(void *arg, enum weft_log_level level, const char *text)
{
}

static const struct weft_context_attr attr = {sizeof(attr), .settings = settings, .log = ignore};

static void read_configuration(void)
{
    struct weft_config *config;

    if (weft_config_open(&attr, &config) == WEFT_OK)
        weft_config_close(config);
    else
        require(is_clean_error());
}

/* False if the message failed. */
static bool transfer(struct side *from, struct side *to, size_t length)
{
    time_t deadline = time(NULL) + PATIENCE_S;

    memset(from->buffer, (int)(length % 251), length);
    from->pending = to->pending = 1;
    step(weft_recv(to->ep, WEFT_ANY_PEER, to->buffer, length, 0, 0, 0, NULL));
    step(weft_send(from->ep, from->peer, from->buffer, length, 0, 0, WEFT_DELIVERY, NULL));
    while (from->pending || (to->pending && !from->failures)) {
        require(weft_ep_progress(from->ep) >= 0 && weft_ep_progress(to->ep) >= 0);
        require(time(NULL) < deadline);
    }
    if (from->failures || to->failures) {
        errors++;
        return false;
    }
    require(memcmp(from->buffer, to->buffer, length) == 0);
    return true;
}

static void set_up_and_talk(void)
{
    static char memory[4096];
    struct weft_context *context;
    struct weft_region *region;
    struct side sides[2] = {0};

    step(weft_context_open(&attr, &context));
    step(weft_region_open(context, memory, sizeof(memory), WEFT_REMOTE_READABLE, &region));
    for (struct side *side = sides; side < sides + 2; side++) {
        struct weft_ep_attr ep_attr = {sizeof(ep_attr), complete, side};

        step(weft_ep_open(context, &ep_attr, &side->ep));
        step(weft_buffer_alloc(context, LENGTH, &side->buffer));
        weft_ep_address(side->ep, &side->address);
    }
    step(weft_peer_insert(sides[0].ep, &sides[1].address, NULL, &sides[0].peer));
    if (transfer(&sides[0], &sides[1], 8))
        transfer(&sides[0], &sides[1], LENGTH);

    fault_cancel();
    require(!weft_ep_close(sides[0].ep) && !weft_ep_close(sides[1].ep));
    require(!sides[0].pending && !sides[1].pending);
    require(!weft_region_close(region) && !weft_context_close(context));
}

static void fail_each_call(void (*scenario)(void), unsigned first)
{
    struct holdings before = holdings_now();

    errors = 0;
    for (turn = first;; turn++) {
        mark_error_text();
        fault_after(turn);
        scenario();
        fault_cancel();

        struct holdings after = holdings_now();

        require(after.blocks == before.blocks);
        require(after.mappings == before.mappings);
        require(after.descriptors == before.descriptors);
        if (!fault_met())
            break;
    }
    printf("%s: failed calls %u to %u, with %u errors\n", hardware, first, turn - 1, errors);
    require(errors >= 10);
}

/* Reading the configuration makes most of a context's calls, so those are failed only once. */
static void fail_set_up(const char *setting, bool configuration_too)
{
    struct weft_config *keeps_modules_loaded;

    settings[0] = hardware = setting;
    require(!weft_config_open(&attr, &keeps_modules_loaded));
    if (configuration_too)
        fail_each_call(read_configuration, 0);
    fault_after(UINT_MAX);
    read_configuration();
    fail_each_call(set_up_and_talk, fault_calls_passed());
    weft_config_close(keeps_modules_loaded);
}

int main(void)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    fail_set_up("weft.hardware=hw_shm", true);
    fail_set_up("weft.hardware=hw_tcp", false);
    return EXIT_SUCCESS;
}
