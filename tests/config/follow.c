/* weft.follow and included files. */
#include "harness.h"
#include <stdlib.h>
#include <unistd.h>
#include <weft/config.h>

SUITE(follow);

static unsigned errors;

static void count_errors(void *arg, enum weft_log_level level, const char *text)
{
    errors += level == WEFT_LOG_ERROR;
}

static void no_sink(void *arg, const struct weft_completion *completion)
{
}

static void write_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");

    require(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static uint64_t priority(struct weft_context *context)
{
    return weft_config_find(weft_context_config(context), "route.medium.priority")->number;
}

static void await_state(struct weft_context *context, struct weft_ep *ep, uint64_t wanted,
                        unsigned wanted_errors)
{
    for (unsigned ms = 0; priority(context) != wanted || errors != wanted_errors; ms++) {
        require(ms < PATIENCE_MS, "the change was not noticed");
        weft_ep_progress(ep);
        usleep(1000);
    }
}

TEST(follow, notices_an_included_file_even_one_that_was_missing)
{
    char directory[] = "/tmp/weft-follow-XXXXXX";
    struct weft_context_attr attr = {sizeof(attr), "job.ini", SETTINGS("weft.follow=yes"),
                                     .log = count_errors};
    struct weft_context *context;
    struct weft_ep *ep;

    require(mkdtemp(directory) && chdir(directory) == 0);
    write_file("job.ini", "include = site.ini\n");
    write_file("site.ini", "route.medium.priority = 7\n");
    require_ok(weft_context_open(&attr, &context));
    require_ok(
        weft_ep_open(context, &(struct weft_ep_attr){sizeof(struct weft_ep_attr), no_sink}, &ep));

    write_file("site.ini", "route.medium.priority = 18\n");
    await_state(context, ep, 18, 0);
    write_file("site.ini", "include = tuned.ini\n");
    await_state(context, ep, 18, 1);
    write_file("tuned.ini", "route.medium.priority = 9\n");
    await_state(context, ep, 9, 1);

    require_ok(weft_ep_close(ep));
    require_ok(weft_context_close(context));
    require(!unlink("job.ini") && !unlink("site.ini") && !unlink("tuned.ini") && !rmdir(directory));
}
