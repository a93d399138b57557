/* Turns what the user typed into a module's name and a directory to load it from. */
#include "conform.h"
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <weft/config.h>

static bool cut_suffix(char *name)
{
    char *dot = strrchr(name, '.');

    if (!dot || strcmp(dot, ".so") != 0)
        return false;
    *dot = '\0';
    return true;
}

/* Puts `directory` before the configured ones. */
static void search_first(const struct cli *cli, const char **setting, const char *directory)
{
    static char module_path[2 * PATH_MAX];
    static const char key[] = "weft.module_path=";
    const char *rest = "";
    struct weft_config *config = NULL;

    while (*setting && strncasecmp(*setting, key, sizeof(key) - 1) != 0)
        setting++;
    if (*setting)
        rest = *setting + sizeof(key) - 1;
    else if (weft_config_open(
                 &(struct weft_context_attr){.size = sizeof(cli->attr), cli->attr.config_file},
                 &config) == WEFT_OK)
        rest = weft_config_find(config, "weft.module_path")->text;
    snprintf(module_path, sizeof(module_path), "%s%s:%s", key, directory, rest);
    *setting = module_path;
    if (config)
        weft_config_close(config);
}

int locate_subject(const struct cli *cli, const char *module, struct subject *subject,
                   const char **settings)
{
    char path[PATH_MAX], given[PATH_MAX], file[2 * PATH_MAX + 8];
    struct stat info;

    snprintf(given, sizeof(given), "%s", module);
    if (!cut_suffix(given) && !strchr(given, '/')) {
        snprintf(file, sizeof(file), "%s/%s.so", given, given);
        if (stat(file, &info) != 0) {
            snprintf(subject->name, sizeof(subject->name), "%.*s", WEFT_MAX_NAME - 1, given);
            return EXIT_OK;
        }
    }
    if (!realpath(module, path) || stat(path, &info) != 0)
        return cli_usage_error("%s: %s", module, strerror(errno));

    char *name = strrchr(path, '/') + 1;

    if (!S_ISDIR(info.st_mode) && !cut_suffix(name))
        return cli_usage_error("%s is no module: its name does not end in .so", module);
    snprintf(subject->name, sizeof(subject->name), "%.*s", WEFT_MAX_NAME - 1, name);
    if (!S_ISDIR(info.st_mode))
        name[-1] = '\0';
    snprintf(file, sizeof(file), "%s/%s.so", path, subject->name);
    if (stat(file, &info) != 0)
        return cli_usage_error("%s: %s; is it built?", file, strerror(errno));
    /* A file that is no module at all is not listed, and loading it will say why. */
    snprintf(subject->path, sizeof(subject->path), "%.*s", PATH_MAX - 1, file);
    search_first(cli, settings, *path ? path : "/");
    return EXIT_OK;
}
