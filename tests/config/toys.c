#include "toys.h"
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static char path[32];

struct weft_context_attr toy_attr_bytes(const void *ini, size_t length)
{
    static char module_path[4096];
    static const char *const defaults[] = {module_path, "weft.hardware=hw_toy, hw_toy_reader",
                                           "weft.protocols=proto_toy", NULL};
    static int fd = -1;

    require(getenv("top_builddir"), "run this through make check");
    snprintf(module_path, sizeof(module_path), "weft.module_path=%s/tests/config/.libs",
             getenv("top_builddir"));
    if (fd < 0)
        fd = memfd_create("ini", 0);
    require(ftruncate(fd, 0) == 0 && pwrite(fd, ini, length, 0) == (ssize_t)length);
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    return (struct weft_context_attr){sizeof(struct weft_context_attr), path, NULL, defaults};
}

struct weft_context_attr toy_attr(const char *ini, const char *const *settings)
{
    struct weft_context_attr attr = toy_attr_bytes(ini, strlen(ini));

    test_case("%.200s", ini);
    attr.settings = settings;
    return attr;
}

struct weft_config *toy_open(const char *ini, const char *const *settings)
{
    struct weft_context_attr attr = toy_attr(ini, settings);
    struct weft_config *config;

    require_ok(weft_config_open(&attr, &config));
    return config;
}

void require_setting(const struct weft_config *config, const char *name, const char *text)
{
    const struct weft_setting *setting = weft_config_find(config, name);

    require(setting, "there is no %s", name);
    require(strcmp(setting->text, text) == 0, "%s is \"%s\", not \"%s\"", name, setting->text,
            text);
}

void require_reads(const char *ini, const char *name, const char *text)
{
    struct weft_config *config = toy_open(ini, NULL);

    require_setting(config, name, text);
    weft_config_close(config);
}

void require_refused(const char *ini, unsigned line, const char *part)
{
    struct weft_context_attr attr = toy_attr(ini, NULL);
    struct weft_config *config;
    char origin[64];

    snprintf(origin, sizeof(origin), "%s:%u: ", path, line);
    require_status(weft_config_open(&attr, &config), WEFT_ERR_CONFIG);
    require_text(weft_last_error(), origin);
    require_text(weft_last_error(), part);
}
