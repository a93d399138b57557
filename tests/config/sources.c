/* Which source wins, and which modules a setting may be for. */
#include "toys.h"
#include <pthread.h>
#include <stdlib.h>

SUITE(sources);

static void require_winner(const struct weft_context_attr *attr, const char *name, const char *text,
                           enum weft_source source)
{
    struct weft_config *config;

    require_ok(weft_config_open(attr, &config));
    require_setting(config, name, text);
    require_eq(weft_config_find(config, name)->source, source);
    weft_config_close(config);
}

TEST(sources, each_overrides_the_ones_before)
{
    struct weft_context_attr attr = toy_attr("", NULL);

    require_winner(&attr, "hw_toy.lines", "0", WEFT_SOURCE_DECLARATION);
    require_winner(&attr, "weft.protocols", "proto_toy", WEFT_SOURCE_DEFAULTS);
    attr = toy_attr("[weft]\nhardware = hw_toy\n", NULL);
    require_winner(&attr, "weft.hardware", "hw_toy", WEFT_SOURCE_FILE);
    setenv("WEFT_SET", " wait.spin=1us; Weft.Hardware = 'hw_toy?' ;", 1);
    require_winner(&attr, "weft.hardware", "hw_toy?", WEFT_SOURCE_ENVIRONMENT);
    attr.settings = SETTINGS("weft.hardware=hw_toy", "weft.hardware=hw_toy_reader");
    require_winner(&attr, "weft.hardware", "hw_toy_reader", WEFT_SOURCE_SETTINGS);
}

TEST(sources, only_one_file_is_read)
{
    struct weft_context_attr attr = toy_attr("hw_toy.lines = 3", NULL);
    const char *file = attr.config_file;
    struct weft_config *config;

    setenv("WEFT_CONFIG", "/nonexistent/weft.ini", 1);
    require_winner(&attr, "hw_toy.lines", "3", WEFT_SOURCE_FILE);
    attr.config_file = NULL;
    require_status(weft_config_open(&attr, &config), WEFT_ERR_CONFIG);
    require_text(weft_last_error(), "that WEFT_CONFIG names: No such file");
    setenv("WEFT_CONFIG", file, 1);
    require_winner(&attr, "hw_toy.lines", "3", WEFT_SOURCE_FILE);
    attr.config_file = "/";
    require_status(weft_config_open(&attr, &config), WEFT_ERR_CONFIG);
    require_text(weft_last_error(), "Is a directory");
}

TEST(sources, a_slip_is_refused_even_if_it_is_overridden)
{
    struct weft_context_attr attr = toy_attr("hw_toy.lines = x", SETTINGS("hw_toy.lines=1"));
    struct weft_config *config;

    require_status(weft_config_open(&attr, &config), WEFT_ERR_CONFIG);
    attr = toy_attr("", NULL);
    setenv("WEFT_SET", "hw_toy.lines", 1);
    require_status(weft_config_open(&attr, &config), WEFT_ERR_CONFIG);
    require_text(weft_last_error(), "WEFT_SET: expected section.key=value");
}

TEST(sources, a_hardware_section_wins_only_within_its_source)
{
    static const char ini[] = "[route.pull.hw_toy]\npriority = 1\n[route.pull]\npriority = 2\n";
    struct weft_context_attr attr = toy_attr(ini, NULL);

    require_winner(&attr, "route.pull.hw_toy.priority", "1", WEFT_SOURCE_FILE);
    require_winner(&attr, "route.pull.priority", "2", WEFT_SOURCE_FILE);
    attr.settings = SETTINGS("route.pull.priority=3");
    require_winner(&attr, "route.pull.hw_toy.priority", "3", WEFT_SOURCE_SETTINGS);
}

TEST(sources, settings_for_unlisted_modules_are_checked_and_have_no_effect)
{
    struct weft_config *config =
        toy_open("[weft]\nhardware = hw_toy, hw_far_away?\n[hw_far_away]\nanything = 1\n"
                 "[proto_spare]\ntread = 2\n[route.spare]\nfallback = reserve\n"
                 "[route.big.hw_toy_reader]\nenabled = no\n[route.big.hw_far_away]\nenabled = no\n"
                 "[route.big]\nfallback = spare\n",
                 NULL);

    require(!weft_config_find(config, "proto_spare.tread"));
    require(!weft_config_find(config, "route.spare.fallback"));
    require(!weft_config_find(config, "route.big.hw_toy_reader.enabled"));
    weft_config_close(config);
    require_refused("[proto_spare]\nthread = 2\n", 2, "\"tread\"?");
    require_refused("[route.spare]\npriority = high\n", 2, "a whole number");
}

TEST(sources, attributes_may_be_older_but_not_newer)
{
    struct {
        struct weft_context_attr attr;
        uint64_t later;
    } newer = {toy_attr("", NULL)};
    struct weft_config *config;

    newer.attr.size = offsetof(struct weft_context_attr, log);
    require_winner(&newer.attr, "weft.protocols", "proto_toy", WEFT_SOURCE_DEFAULTS);
    newer.attr.size = sizeof(newer);
    require_winner(&newer.attr, "weft.protocols", "proto_toy", WEFT_SOURCE_DEFAULTS);
    newer.later = 1;
    require_status(weft_config_open(&newer.attr, &config), WEFT_ERR_INVALID);
    newer.attr.size = 0;
    require_status(weft_config_open(&newer.attr, &config), WEFT_ERR_INVALID);
}

static void *open_repeatedly(void *attr)
{
    for (int i = 0; i < 100; i++)
        require_winner(attr, "hw_toy.colour", "red", WEFT_SOURCE_DECLARATION);
    return NULL;
}

TEST(sources, threads_load_and_unload_the_same_modules)
{
    struct weft_context_attr attr = toy_attr("", NULL);
    pthread_t threads[4];

    for (size_t i = 0; i < COUNT(threads); i++)
        require_eq(pthread_create(&threads[i], NULL, open_repeatedly, &attr), 0);
    for (size_t i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
}

TEST(sources, a_module_stays_until_its_last_configuration_closes)
{
    struct weft_config *first = toy_open("", NULL), *second = toy_open("", NULL);

    weft_config_close(first);
    require_text(weft_config_find(second, "hw_toy.label")->option->check("!"), "a label");
    weft_config_close(second);
}
