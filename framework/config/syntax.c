/* Reads an ini with inih, as people save it.
 *
 * inih cuts long lines and section names, takes an indented line for a continuation, and never
 * reports an empty section. So the reader below keeps headings and values to itself, and gives inih
 * each line without its indentation and only as far as the "=". */
#include "syntax.h"
#include "words.h"
#include <iconv.h>
#include <ini.h>
#include <stdio.h>
#include <string.h>

struct reading {
    struct entries *entries;
    const char *file;
    char *rest;
    int line;
    struct entry entry; /* what is known of this line */
    int status;
};

/* What editors and web pages put in place of plain characters. None may grow. */
static const struct {
    const char *found, *meant;
} stand_ins[] = {
    {"\r\n", "\n"},  {"\r", "\n"},    {"\ufeff", ""},   {"\u200b", ""},
    {"\u00a0", " "}, {"\u202f", " "}, {"\u201c", "\""}, {"\u201d", "\""},
    {"\u2018", "'"}, {"\u2019", "'"}, {"\x1a", ""},
};

static void make_plain(char *text)
{
    const size_t count = sizeof(stand_ins) / sizeof(*stand_ins);
    char *to = text;

    while (*text) {
        size_t i = 0;

        while (i < count && strncmp(text, stand_ins[i].found, strlen(stand_ins[i].found)) != 0)
            i++;
        if (i == count) {
            *to++ = *text++;
        } else {
            text += strlen(stand_ins[i].found);
            to = mempcpy(to, stand_ins[i].meant, strlen(stand_ins[i].meant));
        }
    }
    *to = '\0';
}

/* Converts UTF-16 that has a byte order mark. Anything else stays as it is. */
static int decode(struct arena *arena, char **text, size_t *length)
{
    if (strncmp(*text, "\xff\xfe", 2) != 0 && strncmp(*text, "\xfe\xff", 2) != 0)
        return WEFT_OK;

    size_t left = *length, room = 2 * left;
    char *from = *text, *converted = arena_zeroed(arena, room + 1), *to = converted;
    if (!converted)
        return WEFT_ERR_NO_MEMORY;

    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if (converter == (iconv_t)-1)
        return WEFT_OK;
    if (iconv(converter, &from, &left, &to, &room) != (size_t)-1) {
        *text = converted;
        *length = (size_t)(to - converted);
    }
    iconv_close(converter);
    return WEFT_OK;
}

/* Ends the text at a "#" or ";", unless that is in quotes or in the middle of a path. False if a
 * quote is left open. */
static bool cut_comment(char *text)
{
    bool word_start = true, in_path = false;

    for (char *at = text; *at; at++) {
        if (word_start && (*at == '"' || *at == '\'')) {
            at = strchr(at + 1, *at);
            if (!at)
                return false;
        } else if ((*at == '#' || *at == ';') && !in_path) {
            *at = '\0';
            break;
        }
        word_start = strchr(BLANKS ",", *at);
        in_path = !word_start && (in_path || *at == '/');
    }
    return true;
}

static int read_heading(struct reading *reading, char *line)
{
    struct entry *entry = &reading->entry;

    line[strcspn(line, "#;")] = '\0';

    char *closing = strchr(trim(line), ']');
    if (!closing || closing[1])
        return refuse(entry->origin, "expected [section] alone on its line, not \"%.80s\"", line);
    *closing = '\0';
    entry->section = unquote(trim(line + 1));
    entry->key = NULL;
    return entries_add(reading->entries, *entry);
}

/* Leaves in `line` what inih should see of it. */
static int prepare(struct reading *reading, char *line, size_t room)
{
    struct entry *entry = &reading->entry;
    char *separator = line + strcspn(line, "=:#;");

    entry->origin = arena_print(reading->entries->arena, "%s:%d", reading->file, reading->line);
    if (!entry->origin)
        return WEFT_ERR_NO_MEMORY;
    if (*line == '[') {
        int status = read_heading(reading, line);

        *line = '\0';
        return status;
    }
    if (*separator != '=' && *separator != ':')
        return refuse(entry->origin, "expected key = value or [section], not \"%.80s\"", line);
    if (!cut_comment(separator + 1))
        return refuse(entry->origin, "the quote is never closed in: %.80s", line);
    entry->value = unquote(trim(separator + 1));
    *separator = '\0';
    if (strlen(trim(line)) + sizeof("=\n") > room)
        return refuse(entry->origin, "the key \"%.40s...\" is too long", line);
    return WEFT_OK;
}

static char *next_line(char *buffer, int size, void *arg)
{
    struct reading *reading = arg;

    if (!reading->rest || reading->status != WEFT_OK)
        return NULL;
    reading->line++;

    char *line = trim(strsep(&reading->rest, "\n"));
    bool blank = !*line || *line == '#' || *line == ';';
    bool assigns = !blank && *line != '[';
    if (!blank)
        reading->status = prepare(reading, line, (size_t)size);
    if (reading->status != WEFT_OK)
        return NULL;
    snprintf(buffer, (size_t)size, "%s%s\n", assigns ? line : "", assigns ? "=" : "");
    return buffer;
}

static int add_include(struct entries *entries, struct entry entry)
{
    if (entries->last && !is_include(entries->last))
        return refuse(entry.origin, "an include is read first, so put it at the top of the file");
    if (!*entry.value)
        return refuse(entry.origin, "the include names no file");
    entry.section = "";
    return entries_add(entries, entry);
}

static int take_key(void *arg, const char *section, const char *key, const char *value)
{
    struct reading *reading = arg;

    reading->entry.key = key;
    /* In a module's section it may be that module's option. */
    if (strcasecmp(key, INCLUDE_KEY) == 0 &&
        (!reading->entry.section || strcasecmp(reading->entry.section, "weft") == 0))
        reading->status = add_include(reading->entries, reading->entry);
    else
        reading->status = entries_add(reading->entries, reading->entry);
    return reading->status == WEFT_OK;
}

int ini_read(struct entries *entries, enum weft_source source, const char *file, char *text,
             size_t length)
{
    int status = decode(entries->arena, &text, &length);

    if (status != WEFT_OK)
        return status;
    if (strlen(text) != length)
        return refuse(file, "the file has NUL bytes; save it as UTF-8 text");
    make_plain(text);

    struct reading reading = {entries, file, text, .entry.source = source};
    int bad_line = ini_parse_stream(next_line, &reading, take_key, &reading);
    if (bad_line && reading.status == WEFT_OK)
        return weft_fail(WEFT_ERR_CONFIG, "%s:%d: expected key = value", file, bad_line);
    return reading.status;
}
