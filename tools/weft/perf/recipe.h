/* Where a context's configuration comes from: a file, and settings on top of it. */
#ifndef PERF_RECIPE_H
#define PERF_RECIPE_H

#include <stdbool.h>
#include <weft/weft.h>

struct recipe {
    const char *file;
    char **list; /* ends with NULL */
    size_t count;
    bool overriding; /* past the user's own list, which the library judges as it is */
    int status;      /* of the first addition that failed */
};

void recipe_init(struct recipe *recipe, const struct weft_context_attr *from);
void recipe_fini(struct recipe *recipe);

/* Adds "section.key=value", in place of earlier ones that would contend with it. */
void recipe_add(struct recipe *recipe, const char *format, ...) WEFT_PRINTF(2, 3);

/* Makes the route win at every size that it can carry. */
void recipe_prefer(struct recipe *recipe, const char *route);

int recipe_open_context(const struct recipe *recipe, struct weft_context **context);

#endif
