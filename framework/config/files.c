#include "files.h"
#include "syntax.h"
#include "words.h"
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define MAX_INI_SIZE (1 << 20)

/* A file that is being read. */
struct file {
    const char *path;
    const struct file *includer; /* NULL in the outermost */
    struct stat identity;
};

static int read_file(struct entries *entries, struct file_list *files, const struct file *file,
                     FILE *stream);

static int parse(struct entries *parsed, FILE *stream, const char *path)
{
    char *text = malloc(MAX_INI_SIZE + 1);
    int status;

    if (!text)
        return weft_fail(WEFT_ERR_NO_MEMORY, "out of memory while reading %s", path);

    size_t length = fread(text, 1, MAX_INI_SIZE + 1, stream);
    if (ferror(stream)) {
        status = refuse(path, "cannot read the file: %s", strerror(errno));
    } else if (length > MAX_INI_SIZE) {
        status = refuse(path, "the file is larger than 1 MiB; is it an ini?");
    } else {
        text[length] = '\0';
        status = ini_read(parsed, WEFT_SOURCE_FILE, path, text, length);
    }
    free(text);
    return status;
}

static void list_includers(struct phrase *cycle, const struct file *first, const struct file *last)
{
    if (last != first)
        list_includers(cycle, first, last->includer);
    phrase_list(cycle, " -> ", last->path);
}

static int check_cycle(const struct file *file, const char *origin)
{
    const struct file *outer = file->includer;
    struct phrase cycle = {""};

    while (outer && (outer->identity.st_dev != file->identity.st_dev ||
                     outer->identity.st_ino != file->identity.st_ino))
        outer = outer->includer;
    if (!outer)
        return WEFT_OK;
    list_includers(&cycle, outer, file);
    return refuse(origin, "the includes form a cycle: %s", cycle.text);
}

static const char *path_beside(struct arena *arena, const char *neighbour, const char *name)
{
    const char *slash = *name == '/' ? NULL : strrchr(neighbour, '/');

    return arena_print(arena, "%.*s%s", slash ? (int)(slash + 1 - neighbour) : 0, neighbour, name);
}

static int include(struct entries *entries, struct file_list *files, const struct file *includer,
                   const struct entry *line)
{
    struct file file = {path_beside(entries->arena, includer->path, line->value), includer};

    if (!file.path)
        return WEFT_ERR_NO_MEMORY;
    if (files->count == MAX_FILES)
        return refuse(line->origin, "the includes come to more than %d files", MAX_FILES);
    files->paths[files->count++] = file.path;

    bool found = stat(file.path, &file.identity) == 0;
    if (found && !S_ISREG(file.identity.st_mode))
        return refuse(line->origin, "cannot include %.400s: it is not a regular file", file.path);

    FILE *stream = found ? fopen(file.path, "re") : NULL;
    if (!stream)
        return refuse(line->origin, "cannot include %.400s: %s", file.path, strerror(errno));

    int status = check_cycle(&file, line->origin);
    if (status == WEFT_OK)
        status = read_file(entries, files, &file, stream);
    fclose(stream);
    return status;
}

static int read_file(struct entries *entries, struct file_list *files, const struct file *file,
                     FILE *stream)
{
    struct entries parsed = {entries->arena};
    int status = parse(&parsed, stream, file->path);
    struct entry *entry = parsed.first;

    for (; entry && status == WEFT_OK && is_include(entry); entry = entry->next)
        status = include(entries, files, file, entry);
    entries->layer++;
    for (struct entry *next; entry && status == WEFT_OK; entry = next) {
        next = entry->next;
        status = entries_append(entries, entry);
    }
    return status;
}

int files_read(struct entries *entries, struct file_list *files, const char *path,
               const char *named_by)
{
    struct file file = {arena_copy(entries->arena, path)};

    if (!file.path)
        return WEFT_ERR_NO_MEMORY;
    files->paths[files->count++] = file.path;

    FILE *stream = stat(path, &file.identity) == 0 ? fopen(path, "re") : NULL;
    if (!stream)
        return refuse(path, "cannot open the configuration%s: %s", named_by, strerror(errno));

    int status = read_file(entries, files, &file, stream);
    fclose(stream);
    return status;
}
