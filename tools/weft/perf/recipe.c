#include "recipe.h"
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weft/module.h>

#define TOP_PRIORITY 1000000

void recipe_init(struct recipe *recipe, const struct weft_context_attr *from)
{
    *recipe = (struct recipe){.file = from->config_file};
    for (const char *const *setting = from->settings; setting && *setting; setting++)
        recipe_add(recipe, "%s", *setting);
    recipe->overriding = true;
}

void recipe_fini(struct recipe *recipe)
{
    for (size_t i = 0; i < recipe->count; i++)
        free(recipe->list[i]);
    free(recipe->list);
    *recipe = (struct recipe){0};
}

/* Whether `earlier` sets the same key as `later`, in its section or in one hardware's part of it.
 * Both lists are one source to the library, where the narrower section would win. */
static bool contends(const char *earlier, const char *later)
{
    const char *earlier_key = memrchr(earlier, '.', strcspn(earlier, "="));
    const char *later_key = memrchr(later, '.', strcspn(later, "="));

    if (!earlier_key || !later_key)
        return false;
    size_t key_length = strcspn(later_key, "= ");

    return strncasecmp(earlier, later, (size_t)(later_key - later) + 1) == 0 &&
           strcspn(earlier_key, "= ") == key_length &&
           strncasecmp(earlier_key, later_key, key_length) == 0;
}

static bool append(struct recipe *recipe, char *setting)
{
    char **list = reallocarray(recipe->list, recipe->count + 2, sizeof(*list));
    size_t kept = 0;

    if (!list)
        return false;
    for (size_t i = 0; i < recipe->count; i++) {
        if (recipe->overriding && contends(list[i], setting))
            free(list[i]);
        else
            list[kept++] = list[i];
    }
    list[kept++] = setting;
    list[kept] = NULL;
    recipe->list = list;
    recipe->count = kept;
    return true;
}

void recipe_add(struct recipe *recipe, const char *format, ...)
{
    char *setting;
    va_list args;

    va_start(args, format);
    if (vasprintf(&setting, format, args) < 0)
        setting = NULL;
    va_end(args);
    if (!setting || !append(recipe, setting)) {
        free(setting);
        recipe->status = WEFT_ERR_NO_MEMORY;
    }
}

void recipe_prefer(struct recipe *recipe, const char *route)
{
    recipe_add(recipe, "route.%s.enabled=yes", route);
    recipe_add(recipe, "route.%s.min_size=0", route);
    recipe_add(recipe, "route.%s.max_size=unlimited", route);
    recipe_add(recipe, "route.%s.priority=%d", route, TOP_PRIORITY);
}

int recipe_open_context(const struct recipe *recipe, struct weft_context **context)
{
    struct weft_context_attr attr = {.size = sizeof(attr),
                                     .config_file = recipe->file,
                                     .settings = (const char *const *)recipe->list};

    if (recipe->status)
        return weft_fail(recipe->status, "out of memory");
    return weft_context_open(&attr, context);
}
