/* The module files that a configuration has looked at. */
#ifndef CONFIG_CATALOG_H
#define CONFIG_CATALOG_H

#include "arena.h"
#include "config.h"

#define MAX_DIRECTORIES 64

struct module_file {
    struct module_file *next;
    const char *name;
    const char *problem; /* why it cannot be used, or NULL */
    bool listed;
    struct config_module module; /* with no path if it is not installed */
    struct weft_protocol protocol;
    void *handle;
};

struct catalog {
    struct arena *arena;
    const char *directories[MAX_DIRECTORIES + 1];
    unsigned directory_count;
    struct module_file *files;
    bool complete;
};

/* Searches module_path, and then beside the library. */
int catalog_init(struct catalog *catalog, struct arena *arena, const char *module_path);
void catalog_fini(struct catalog *catalog);

/* Loads the module, once. One that is missing or broken has a `problem`; NULL means that memory ran
 * out. `name` must pass is_name(). */
struct module_file *catalog_load(struct catalog *catalog, const char *name);

/* Marks it as listed and moves it to the end, so that the listed ones are in their lists' order. */
void catalog_list(struct catalog *catalog, struct module_file *file);

/* Loads every module in the directories. */
int catalog_load_all(struct catalog *catalog);

/* The module, if it has been asked for. */
struct module_file *catalog_find(const struct catalog *catalog, const char *name);

/* Checks a module's descriptor and copies it into file->module. WEFT_ERR_CONFIG says what is
 * wrong with it. */
int descriptor_copy(struct arena *arena, struct module_file *file,
                    const struct weft_module_info *info);

/* Whether two protocols can be loaded together. */
int descriptors_agree(const struct config_module *earlier, const struct config_module *later);

#endif
