#include "words.h"
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <weft/module.h>

char *trim(char *text)
{
    text += strspn(text, BLANKS);
    for (size_t length = strlen(text); length && strchr(BLANKS, text[length - 1]);)
        text[--length] = '\0';
    return text;
}

/* Not tolower(), which follows the application's locale. */
char *lower_case(char *text)
{
    for (char *at = text; *at; at++)
        if (*at >= 'A' && *at <= 'Z')
            *at += 'a' - 'A';
    return text;
}

bool is_name(const char *text)
{
    size_t length = text ? strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789_-") : 0;

    return length && length < WEFT_MAX_NAME && !text[length];
}

bool next_word(const char **list, char word[MAX_WORD])
{
    static const char separators[] = BLANKS ",\"'";
    const char *start = *list + strspn(*list, separators);
    size_t length = strcspn(start, separators);

    snprintf(word, MAX_WORD, "%.*s", (int)length, start);
    lower_case(word);
    *list = start + length;
    return length > 0;
}

bool list_names(const char *list, const char *module)
{
    char word[MAX_WORD];

    while (next_word(&list, word)) {
        word[strcspn(word, "?")] = '\0';
        if (strcmp(word, module) == 0)
            return true;
    }
    return false;
}

void phrase_add(struct phrase *phrase, const char *format, ...)
{
    size_t used = strlen(phrase->text);
    va_list args;

    va_start(args, format);
    vsnprintf(phrase->text + used, sizeof(phrase->text) - used, format, args);
    va_end(args);
}

void phrase_list(struct phrase *phrase, const char *separator, const char *item)
{
    phrase_add(phrase, "%s%s", phrase->text[0] ? separator : "", item);
}

static unsigned edit_distance(const char *a, const char *b)
{
    size_t a_length = strnlen(a, MAX_WORD - 1), b_length = strnlen(b, MAX_WORD - 1);
    uint8_t cost[MAX_WORD][MAX_WORD] = {0};

    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            if (!i || !j) {
                cost[i][j] = i + j;
                continue;
            }
            int best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            best = MIN(best, cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[a_length][b_length];
}

void speller_offer(struct speller *speller, const char *valid)
{
    unsigned distance = edit_distance(speller->wrong, valid);

    /* Leaving out a prefix, as in "tcp", is one mistake however long the prefix is. */
    if (distance > 2 && strlen(speller->wrong) > 2 && strstr(valid, speller->wrong))
        distance = 2;
    if (speller->nearest[0] && distance >= speller->distance)
        return;
    snprintf(speller->nearest, sizeof(speller->nearest), "%s", valid);
    speller->distance = distance;
}

const char *speller_advice(struct speller *speller)
{
    bool close = speller->distance <= 2 + strlen(speller->wrong) / 4;

    speller->advice.text[0] = '\0';
    if (speller->nearest[0] && close)
        phrase_add(&speller->advice, "; did you mean \"%s\"?", speller->nearest);
    else if (speller->nearest[0])
        phrase_add(&speller->advice, "; the nearest is \"%s\"", speller->nearest);
    return speller->advice.text;
}
