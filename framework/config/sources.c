#include "sources.h"
#include "syntax.h"
#include "words.h"
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define INSTALLED_INI SYSCONFDIR "/weft.ini"

static int read_setting(struct entries *entries, enum weft_source source, const char *origin,
                        const char *setting)
{
    char *name = arena_copy(entries->arena, setting);

    if (!name)
        return WEFT_ERR_NO_MEMORY;

    char *equals = strchr(name, '=');
    if (!equals)
        return refuse(origin, "expected section.key=value, not \"%.80s\"", setting);
    *equals = '\0';
    return entries_add(entries, (struct entry){.key = name,
                                               .value = unquote(trim(equals + 1)),
                                               .origin = origin,
                                               .source = source});
}

static int read_list(struct entries *entries, enum weft_source source, const char *origin,
                     const char *const *list)
{
    int status = WEFT_OK;

    entries->layer++;
    for (; list && *list && status == WEFT_OK; list++)
        status = read_setting(entries, source, origin, *list);
    return status;
}

static int read_environment(struct entries *entries)
{
    const char *variable = secure_getenv("WEFT_SET");
    char *rest = arena_copy(entries->arena, variable ? variable : "");
    int status = rest ? WEFT_OK : WEFT_ERR_NO_MEMORY;

    entries->layer++;
    while (rest && status == WEFT_OK) {
        const char *setting = trim(strsep(&rest, ";"));

        if (*setting)
            status = read_setting(entries, WEFT_SOURCE_ENVIRONMENT, "WEFT_SET", setting);
    }
    return status;
}

static int read_file(struct entries *entries, struct file_list *files, const char *given)
{
    const char *named = given ? given : secure_getenv("WEFT_CONFIG");

    if (named && *named)
        return files_read(entries, files, named, given ? "" : " that WEFT_CONFIG names");
    if (access(INSTALLED_INI, F_OK) != 0 && (errno == ENOENT || errno == ENOTDIR))
        return WEFT_OK;
    return files_read(entries, files, INSTALLED_INI, "");
}

int sources_read(struct entries *entries, struct file_list *files,
                 const struct weft_context_attr *attr)
{
    char *text = arena_copy(entries->arena, compiled_in_ini);

    if (!text)
        return WEFT_ERR_NO_MEMORY;

    int status =
        ini_read(entries, WEFT_SOURCE_COMPILED_IN, "compiled-in weft.ini", text, strlen(text));
    if (status == WEFT_OK)
        status = read_list(entries, WEFT_SOURCE_DEFAULTS, "the program's defaults", attr->defaults);
    if (status == WEFT_OK)
        status = read_file(entries, files, attr->config_file);
    if (status == WEFT_OK)
        status = read_environment(entries);
    if (status == WEFT_OK)
        status = read_list(entries, WEFT_SOURCE_SETTINGS, "--set or the API", attr->settings);
    return status;
}
