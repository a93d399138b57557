#include "traces.h"
#include "harness.h"
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MOST_TEXT (16 * MIB)

static char directory[16];

void traces_begin(void)
{
    snprintf(directory, sizeof(directory), "traces-XXXXXX");
    require(mkdtemp(directory) && setenv("WEFT_TRACE", directory, 1) == 0);
}

const char *traces_end(void)
{
    char *text = test_alloc(MOST_TEXT), pattern[64];
    size_t used = 0;
    glob_t found;

    snprintf(pattern, sizeof(pattern), "%s/*", directory);
    require_eq(glob(pattern, 0, NULL, &found), 0);
    for (char **path = found.gl_pathv; *path; path++) {
        FILE *file = fopen(*path, "r");

        require(file);
        used += fread(text + used, 1, MOST_TEXT - 1 - used, file);
        require(feof(file) && fclose(file) == 0 && unlink(*path) == 0);
    }
    globfree(&found);
    require(rmdir(directory) == 0 && unsetenv("WEFT_TRACE") == 0);
    return text;
}

size_t count_in(const char *text, const char *part)
{
    const char *end = text + strlen(text);
    size_t count = 0;

    for (; (text = memmem(text, (size_t)(end - text), part, strlen(part))); text++)
        count++;
    return count;
}
