/* Every MPI's variables are set at once, and no word is added to the command. So a launcher inside
 * a script works too, as does srun, which does not show whose program it starts. */
#include "variables.h"
#include <dlfcn.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PROVIDER_FILE "libweft-fi.so"
#define WRAPPED_PREFIX "WEFT_RUN_"

struct setter {
    const struct job *job;
    int status;
};

static void print_export(const char *name, const char *value)
{
    printf("export %s='", name);
    for (; *value; value++) {
        if (*value == '\'')
            fputs("'\\''", stdout);
        else
            putchar(*value);
    }
    puts("'");
}

static WEFT_PRINTF(3, 4) void set(struct setter *setter, const char *name, const char *format, ...)
{
    char *value;
    va_list args;

    va_start(args, format);
    if (vasprintf(&value, format, args) < 0)
        value = NULL;
    va_end(args);
    if (!value || setenv(name, value, 1) != 0)
        setter->status = cli_error("out of memory");
    else if (setter->job->dry_run)
        print_export(name, value);
    free(value);
}

static const char *get(const char *name)
{
    const char *value = getenv(name);

    return value ? value : "";
}

/* A list that is built a word at a time. */
struct list {
    char *text;
    const char *separator;
};

static void list_add(struct setter *setter, struct list *list, const char *word)
{
    char *longer;

    if (!*word)
        return;
    if (asprintf(&longer, "%s%s%s", list->text ? list->text : "", list->text ? list->separator : "",
                 word) < 0) {
        setter->status = cli_error("out of memory");
        return;
    }
    free(list->text);
    list->text = longer;
}

/* Sets the variable, unless the list is empty, and frees the list. */
static void set_list(struct setter *setter, const char *name, struct list *list)
{
    if (list->text)
        set(setter, name, "%s", list->text);
    free(list->text);
}

/* ---- Weft's own ---- */

/* Ranks may start in another directory. */
static void set_path(struct setter *setter, const char *name, const char *path)
{
    char directory[PATH_MAX];

    if (*path == '/')
        set(setter, name, "%s", path);
    else if (*path && getcwd(directory, sizeof(directory)))
        set(setter, name, "%s/%s", directory, path);
    else if (*path)
        setter->status = cli_error("cannot find the working directory: %s", strerror(errno));
}

static void set_weft(struct setter *setter)
{
    const struct weft_context_attr *attr = &setter->job->cli->attr;
    struct list settings = {.separator = ";"};

    list_add(setter, &settings, get("WEFT_SET"));
    for (const char *const *setting = attr->settings; *setting; setting++) {
        if (strchr(*setting, ';'))
            setter->status = cli_usage_error("\"%s\" cannot travel in WEFT_SET, which \";\" "
                                             "divides; put it in a file",
                                             *setting);
        list_add(setter, &settings, *setting);
    }
    set_list(setter, "WEFT_SET", &settings);
    set_path(setter, "WEFT_CONFIG", attr->config_file ? attr->config_file : get("WEFT_CONFIG"));
    set_path(setter, "WEFT_TRACE", get("WEFT_TRACE"));
    if (setter->job->stats)
        set_path(setter, "WEFT_STATS", setter->job->stats);
}

/* ---- libfabric and the MPIs ---- */

/* The directory "libfabric" beside the library that this program runs with. */
static bool find_provider(char directory[PATH_MAX])
{
    char library[PATH_MAX], file[PATH_MAX + sizeof("/libfabric/" PROVIDER_FILE)];
    Dl_info loaded;

    if (!dladdr(weft_version(), &loaded) || !realpath(loaded.dli_fname, library))
        return false;
    snprintf(file, sizeof(file), "%s/libfabric/" PROVIDER_FILE, dirname(library));
    return access(file, R_OK) == 0 && realpath(dirname(file), directory);
}

bool provider_is_installed(void)
{
    char directory[PATH_MAX];

    return find_provider(directory);
}

static void set_libfabric(struct setter *setter, const char *directory)
{
    const char *others = get("FI_PROVIDER_PATH");
    bool is_first =
        strcspn(others, ":") == strlen(directory) && strstr(others, directory) == others;
    struct list path = {.separator = ":"};

    list_add(setter, &path, is_first ? "" : directory);
    list_add(setter, &path, others);
    set_list(setter, "FI_PROVIDER_PATH", &path);
    set(setter, "FI_PROVIDER", "weft");
}

static bool is_orterun(const char *file)
{
    char real[PATH_MAX];

    return realpath(file, real) && strcmp(basename(real), "orterun") == 0;
}

static bool runs_orterun(const char *program)
{
    char file[PATH_MAX];

    if (strchr(program, '/'))
        return is_orterun(program);
    for (const char *at = get("PATH"); *at; at += *at == ':') {
        int length = (int)strcspn(at, ":");

        snprintf(file, sizeof(file), "%.*s%s%s", length, at, length ? "/" : "", program);
        if (access(file, X_OK) == 0)
            return is_orterun(file);
        at += length;
    }
    return false;
}

/* Before version 5, each name of Open MPI's launcher is a link to orterun. */
static bool launches_open_mpi_4(char **command)
{
    for (; *command; command++) {
        const char *slash = strrchr(*command, '/'), *name = slash ? slash + 1 : *command;

        if (strstr(name, "mpirun") == name || strstr(name, "mpiexec") == name ||
            strcmp(name, "orterun") == 0)
            return runs_orterun(*command);
    }
    return false;
}

static void set_open_mpi(struct setter *setter)
{
    bool is_4 = launches_open_mpi_4(setter->job->command);

    set(setter, "OMPI_MCA_pml", "cm");
    set(setter, "OMPI_MCA_mtl", "ofi");
    set(setter, "OMPI_MCA_mtl_ofi_provider_include", "weft");
    /* Windows need "osc pt2pt" in version 4, and "osc rdma" over "btl ofi" in version 5. Where the
     * version is unknown the low priority gives each its own, and 4 polls a second, idle endpoint.
     */
    set(setter, "OMPI_MCA_osc", is_4 ? "^ucx,rdma" : "^ucx");
    set(setter, "OMPI_MCA_osc_rdma_priority", "1");
    set(setter, "OMPI_MCA_btl", is_4 ? "self" : "self,ofi");
}

static void set_mpich_and_intel_mpi(struct setter *setter)
{
    set(setter, "MPIR_CVAR_CH4_NETMOD", "ofi");
    if (setter->job->all_traffic)
        set(setter, "MPIR_CVAR_NOLOCAL", "1");
    set(setter, "I_MPI_OFI_PROVIDER", "weft");
    set(setter, "I_MPI_FABRICS", setter->job->all_traffic ? "ofi" : "shm:ofi");
}

/* ---- Reaching other hosts. MPICH's and Intel MPI's launchers pass everything on unasked. ---- */

/* The names of the variables that start with any of the prefixes, for the caller to free. */
static char *names_with(struct setter *setter, const char *const *prefixes, const char *separator)
{
    struct list names = {.separator = separator};

    for (char **variable = environ; *variable; variable++) {
        size_t length = strspn(*variable, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
                                          "abcdefghijklmnopqrstuvwxyz");
        char name[128];

        if ((*variable)[length] != '=' || length >= sizeof(name))
            continue;
        snprintf(name, sizeof(name), "%.*s", (int)length, *variable);
        for (const char *const *prefix = prefixes; *prefix; prefix++)
            if (strstr(name, *prefix) == name && strstr(name, WRAPPED_PREFIX) != name)
                list_add(setter, &names, name);
    }
    return names.text;
}

static void forward_by_open_mpi_4(struct setter *setter)
{
    /* The documented list forbids -x on the command line. The one that --tune fills does not. */
    const char *variable = *get("OMPI_MCA_mca_base_env_list")
                               ? "OMPI_MCA_mca_base_env_list"
                               : "OMPI_MCA_mca_base_env_list_internal";
    char *names = names_with(setter, (const char *[]){"WEFT_", "FI_", NULL}, " ");
    struct list list = {.separator = ";"};

    list_add(setter, &list, get(variable));
    for (char *rest = names, *name; (name = strsep(&rest, " "));) {
        char wrapper[256];

        /* It takes a value with a "=" for a whole assignment, so such a one is given as that. */
        snprintf(wrapper, sizeof(wrapper), WRAPPED_PREFIX "%s", name);
        if (strchr(get(name), '=')) {
            set(setter, wrapper, "%s=%s", name, get(name));
            name = wrapper;
        }
        list_add(setter, &list, name);
    }
    set_list(setter, variable, &list);
    free(names);
}

static void forward_by_open_mpi_5(struct setter *setter)
{
    const char *variable = "PMIX_MCA_pmdl_ompi_include_envars";

    set(setter, variable, "%s,FI_*,WEFT_*", *get(variable) ? get(variable) : "OMPI_*,OPAL_*");
}

/* srun passes everything on, unless `sbatch --export` has narrowed that. */
static void forward_by_slurm(struct setter *setter)
{
    const char *before = get("SLURM_EXPORT_ENV");
    struct list list = {.separator = ","};

    if (!*before || strcasecmp(before, "ALL") == 0 || strncasecmp(before, "ALL,", 4) == 0)
        return;

    char *names = names_with(
        setter, (const char *[]){"WEFT_", "FI_", "OMPI_MCA_", "MPIR_CVAR_", "I_MPI_", NULL}, ",");
    list_add(setter, &list, strcasecmp(before, "NONE") == 0 ? "" : before);
    list_add(setter, &list, names ? names : "");
    set_list(setter, "SLURM_EXPORT_ENV", &list);
    free(names);
}

int variables_set(const struct job *job)
{
    struct setter setter = {job};
    char provider[PATH_MAX];

    set_weft(&setter);
    if (find_provider(provider)) {
        set_libfabric(&setter, provider);
        set_open_mpi(&setter);
        set_mpich_and_intel_mpi(&setter);
    }
    forward_by_open_mpi_4(&setter);
    forward_by_open_mpi_5(&setter);
    forward_by_slurm(&setter);
    return setter.status;
}
