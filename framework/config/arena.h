/* Memory that is freed all at once. Each call returns NULL, with the error text set, if there is
 * none. */
#ifndef CONFIG_ARENA_H
#define CONFIG_ARENA_H

#include <weft/weft.h>

struct arena {
    struct arena_block *blocks;
};

void *arena_zeroed(struct arena *arena, size_t size);
char *arena_print(struct arena *arena, const char *format, ...) WEFT_PRINTF(2, 3);
char *arena_copy(struct arena *arena, const char *text);
void arena_fini(struct arena *arena);

#endif
