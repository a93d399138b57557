/* weft new-module: copies a small working module under a new name. */
#include "commands.h"
#include "templates.h"
#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <weft/config.h>
#include <weft/protocol.h>

static const char help[] =
    "Usage: weft new-module NAME [--kind protocol|hardware|filter]\n\n"
    "Creates the directory NAME with a small working module, its Makefile, and an ini that\n"
    "loads it. A protocol's route is named after the module, without \"proto_\".\n\n"
    "  --kind KIND  protocol, hardware or filter; not needed if NAME starts with proto_, hw_\n"
    "               or filter_\n\n"
    "Example:\n"
    "  weft new-module proto_lab --kind protocol && make -C proto_lab check\n";

static const struct kind {
    const char *name;
    const char *prefix;
    const char *source;
} kinds[] = {
    {"protocol", "proto_", protocol_template},
    {"hardware", "hw_", hardware_template},
    {"filter", "filter_", filter_template},
};

#define PROTOCOL (&kinds[0])
#define FILTER (&kinds[2])

struct project {
    const struct kind *kind;
    const char *name;
    const char *route;
    char packet_prefix[WEFT_MAX_NAME];
    const struct weft_config *config;
    char directory[PATH_MAX];
    char pkg_config_path[PATH_MAX]; /* of this installation, or empty */
};

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* ---- The files ---- */

/* Copies a template, with the project's names for the template's own. */
static void write_renamed(FILE *out, const struct project *project, const char *text)
{
    const char *const renames[][2] = {
        {"proto_lab", project->name},    {"hw_lab", project->name},
        {"filter_lab", project->name},   {"lab", project->route},
        {"LAB", project->packet_prefix},
    };

    for (bool in_word = false; *text;) {
        size_t i = 0, count = COUNT(renames);

        while (i < count && (in_word || !starts_with(text, renames[i][0]) ||
                             isalnum((unsigned char)text[strlen(renames[i][0])])))
            i++;
        if (i < count) {
            fputs(renames[i][1], out);
            text += strlen(renames[i][0]);
        } else {
            in_word = isalnum((unsigned char)*text);
            fputc(*text++, out);
        }
    }
}

static void write_source(FILE *out, const struct project *project)
{
    write_renamed(out, project, project->kind->source);
}

static void write_makefile(FILE *out, const struct project *project)
{
    write_renamed(out, project, makefile_template);
    if (*project->pkg_config_path)
        fprintf(out,
                "\n# The Weft that made this file, unless the environment names another.\n"
                "export PKG_CONFIG_PATH := $(PKG_CONFIG_PATH):%s\n",
                project->pkg_config_path);
}

static void write_ini(FILE *out, const struct project *project)
{
    fprintf(out, "; Loads %s from where it was built.\n\n[weft]\nmodule_path = \"%s\"\n",
            project->name, project->directory);
    if (project->kind == PROTOCOL)
        fprintf(out, "protocols = %s, %s\n",
                weft_config_find(project->config, "weft.protocols")->text, project->name);
    else
        fprintf(out, "%s = %s\n", project->kind == FILTER ? "filters" : "hardware", project->name);
}

struct file {
    char path[2 * WEFT_MAX_NAME + 16];
    void (*write)(FILE *out, const struct project *project);
};

static bool create_file(const struct project *project, const struct file *file)
{
    FILE *out = fopen(file->path, "wxe");

    if (!out)
        return false;
    file->write(out, project);

    bool written = !ferror(out);

    return fclose(out) == 0 && written;
}

/* An installation keeps weft.pc beside its directory of modules. */
static void find_package(void *arg, const struct weft_module_file *module)
{
    struct project *project = arg;
    const char *slash = module->path ? strrchr(module->path, '/') : NULL;
    char file[PATH_MAX + 32];

    if (!slash || *project->pkg_config_path)
        return;
    snprintf(file, sizeof(file), "%.*s/../pkgconfig/weft.pc", (int)(slash - module->path),
             module->path);
    if (realpath(file, project->pkg_config_path))
        *strrchr(project->pkg_config_path, '/') = '\0';
    else
        *project->pkg_config_path = '\0';
}

static int create(struct project *project)
{
    const char *name = project->name;
    struct file files[] = {
        {.write = write_source}, {.write = write_makefile}, {.write = write_ini}};
    const size_t count = COUNT(files);

    snprintf(files[0].path, sizeof(files[0].path), "%s/%s.c", name, name);
    snprintf(files[1].path, sizeof(files[1].path), "%s/Makefile", name);
    snprintf(files[2].path, sizeof(files[2].path), "%s/weft.ini", name);
    if (mkdir(name, 0777) != 0)
        return cli_error("cannot create the directory %s: %s", name, strerror(errno));

    bool created = realpath(name, project->directory);

    for (size_t i = 0; created && i < count; i++)
        created = create_file(project, &files[i]);
    if (created)
        return EXIT_OK;

    int status = cli_error("cannot write in %s: %s", name, strerror(errno));

    for (size_t i = 0; i < count; i++)
        unlink(files[i].path);
    rmdir(name);
    return status;
}

/* ---- The name ---- */

static bool is_good_name(const char *name)
{
    return islower((unsigned char)*name) && strlen(name) < WEFT_MAX_NAME &&
           !name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_-")];
}

static bool is_core_section(const char *name)
{
    for (const struct weft_option *option = weft_core_options(); option->name; option++)
        if (starts_with(option->name, name) && option->name[strlen(name)] == '.')
            return true;
    return strcmp(name, "route") == 0;
}

struct search {
    const struct project *project;
    char taken_by[PATH_MAX];
};

static void find_clash(void *arg, const struct weft_module_file *module)
{
    struct search *search = arg;
    const struct project *project = search->project;
    const struct weft_protocol *protocol = module->info ? module->info->protocol : NULL;
    bool clash = strcmp(module->name, project->name) == 0;

    if (protocol && module->listed && project->kind == PROTOCOL)
        for (const struct weft_route *route = protocol->routes; route->name; route++)
            clash |= strcmp(route->name, project->route) == 0;
    if (clash && module->path)
        snprintf(search->taken_by, sizeof(search->taken_by), "%s", module->path);
}

static int check_name(const struct project *project)
{
    struct search search = {project};

    if (!is_good_name(project->name) || !*project->route)
        return cli_usage_error("\"%s\" is no module name: give a word such as %slab, of up to %d "
                               "lower-case letters, digits, \"_\" and \"-\"",
                               project->name, project->kind->prefix, WEFT_MAX_NAME - 1);
    if (is_core_section(project->name) || strcmp(project->route, "none") == 0)
        return cli_usage_error("the name %s has a meaning in the ini; choose another",
                               project->route);
    weft_config_modules(project->config, find_clash, &search);
    if (*search.taken_by)
        return cli_usage_error("the name %s is taken by %s; choose another", project->route,
                               search.taken_by);
    return EXIT_OK;
}

static const struct kind *kind_named(const char *name)
{
    for (const struct kind *kind = kinds; kind < kinds + COUNT(kinds); kind++)
        if (strcmp(name, kind->name) == 0)
            return kind;
    return NULL;
}

static const struct kind *kind_by_prefix(const char *module)
{
    for (const struct kind *kind = kinds; kind < kinds + COUNT(kinds); kind++)
        if (starts_with(module, kind->prefix))
            return kind;
    return NULL;
}

static int start_project(const struct cli *cli, const char *name, const char *kind)
{
    const struct kind *implied = kind_by_prefix(name);
    struct project project = {
        .kind = kind ? kind_named(kind) : implied,
        .name = name,
        .route = name + (implied ? strlen(implied->prefix) : 0),
    };
    struct weft_config *config;
    int status;

    if (!project.kind)
        return cli_usage_error("say --kind protocol, --kind hardware or --kind filter");
    for (size_t i = 0; i < WEFT_MAX_NAME - 1 && project.route[i]; i++)
        project.packet_prefix[i] = (char)toupper((unsigned char)project.route[i]);
    if ((status = weft_config_open(&cli->attr, &config)) != WEFT_OK)
        return cli_weft_error(status);
    project.config = config;
    weft_config_modules(config, find_package, &project);
    if ((status = check_name(&project)) == EXIT_OK && (status = create(&project)) == EXIT_OK)
        printf("Created %s/%s.c, with a Makefile and a weft.ini. Next:\n\n"
               "  cd %s\n"
               "  make                          # build %s.so\n"
               "  make check                    # run the conformance suite\n"
               "  weft --config weft.ini perf   # measure it\n",
               name, name, name, name);
    weft_config_close(config);
    return status;
}

int new_module_command(const struct cli *cli, int argc, char **argv)
{
    static const struct option options[] = {
        {"kind", required_argument, NULL, 'k'}, {"help", no_argument, NULL, 'h'}, {0}};
    const char *kind = NULL;

    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (option != 'k')
            return cli_other_option(option, argv, help);
        kind = optarg;
    }
    if (argc - optind != 1)
        return cli_usage_error("give one name, such as proto_lab or hw_lab");
    return start_project(cli, argv[optind], kind);
}
