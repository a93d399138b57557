#include "arena.h"
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weft/module.h>

struct arena_block {
    struct arena_block *next;
    max_align_t bytes[];
};

static void *out_of_memory(void)
{
    weft_fail(WEFT_ERR_NO_MEMORY, "out of memory while reading the configuration");
    return NULL;
}

void *arena_zeroed(struct arena *arena, size_t size)
{
    struct arena_block *block = calloc(1, sizeof(*block) + size);

    if (!block)
        return out_of_memory();
    block->next = arena->blocks;
    arena->blocks = block;
    return block->bytes;
}

char *arena_copy(struct arena *arena, const char *text)
{
    size_t size = strlen(text) + 1;
    char *copy = arena_zeroed(arena, size);

    return copy ? memcpy(copy, text, size) : NULL;
}

char *arena_print(struct arena *arena, const char *format, ...)
{
    va_list args;
    char *text;

    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    if (length < 0)
        return out_of_memory();

    char *copy = arena_copy(arena, text);
    free(text);
    return copy;
}

void arena_fini(struct arena *arena)
{
    while (arena->blocks) {
        struct arena_block *block = arena->blocks;

        arena->blocks = block->next;
        free(block);
    }
}
