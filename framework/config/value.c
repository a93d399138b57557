#include "value.h"
#include "words.h"
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define SECOND 1000000000ull

/* Tables run from the largest unit down. The first of a unit's spellings is the usual one. */
struct unit {
    const char *spellings;
    uint64_t worth;
};

static const struct unit size_units[] = {
    {"T|t|tb|tib", 1ull << 40}, {"G|g|gb|gib", 1 << 30}, {"M|m|mb|mib", 1 << 20},
    {"K|k|kb|kib", 1 << 10},    {"|b|byte|bytes", 1},    {0},
};
static const struct unit number_units[] = {
    {"g", 1 << 30}, {"m", 1 << 20}, {"k", 1 << 10}, {"", 1}, {0},
};
static const struct unit time_units[] = {
    {"h|hour|hours", 3600 * SECOND},
    {"min|minute|minutes", 60 * SECOND},
    {"s|sec|second|seconds", SECOND},
    {"ms|msec", 1000000},
    {"us|usec|\u00b5s|\u03bcs", 1000},
    {"ns|nsec", 1},
    {0},
};

/* Copies one of "a|b|c". False if there are not that many. */
static bool alternative(const char *list, uint64_t index, char word[WEFT_MAX_VALUE_TEXT])
{
    for (; index; index--) {
        list = strchr(list, '|');
        if (!list)
            return false;
        list++;
    }
    snprintf(word, WEFT_MAX_VALUE_TEXT, "%.*s", (int)strcspn(list, "|"), list);
    return true;
}

static bool find_alternative(const char *list, const char *wanted, uint64_t *index)
{
    char word[WEFT_MAX_VALUE_TEXT];

    for (*index = 0; alternative(list, *index, word); ++*index)
        if (strcmp(lower_case(word), wanted) == 0)
            return true;
    return false;
}

/* Appends digits to *value and returns how many. Stops before the value would overflow. */
static unsigned take_digits(const char **at, unsigned base, uint64_t *value)
{
    static const char digits[] = "0123456789abcdef";
    unsigned count = 0;

    for (const char *digit; (digit = memchr(digits, **at, base)); ++*at, count++) {
        if (*value > (UINT64_MAX - (uint64_t)(digit - digits)) / base)
            break;
        *value = *value * base + (uint64_t)(digit - digits);
    }
    return count;
}

/* A fraction is taken only if the result is whole, so nothing is rounded in silence. */
static bool parse_quantity(const char *at, const struct unit *unit, uint64_t *number)
{
    bool hex = strncmp(at, "0x", 2) == 0;
    uint64_t digits = 0, index;
    unsigned decimals = 0;

    if (strcmp(at, "unlimited") == 0) {
        *number = WEFT_UNLIMITED;
        return true;
    }
    at += hex ? 2 : *at == '+';
    if (!take_digits(&at, hex ? 16 : 10, &digits))
        return false;
    if (!hex && *at == '.') {
        at++;
        decimals = take_digits(&at, 10, &digits);
        /* "4.000" is four to some and four thousand to others. */
        if (decimals == 3 && !*at)
            return false;
    }
    at += strspn(at, BLANKS);
    while (unit->spellings && !find_alternative(unit->spellings, at, &index))
        unit++;
    if (!unit->spellings && (digits || *at))
        return false;

    unsigned __int128 value = (unsigned __int128)digits * unit->worth;
    for (; decimals && value % 10 == 0; decimals--)
        value /= 10;
    *number = (uint64_t)value;
    return !decimals && value <= UINT64_MAX;
}

static int parse_choice(const char *choices, const char *word, uint64_t *number)
{
    struct speller speller = {.wrong = word};
    struct phrase all = {""};
    char choice[WEFT_MAX_VALUE_TEXT];

    if (find_alternative(choices, word, number))
        return WEFT_OK;
    for (unsigned i = 0; alternative(choices, i, choice); i++) {
        phrase_list(&all, ", ", choice);
        speller_offer(&speller, choice);
    }
    return weft_fail(WEFT_ERR_INVALID, "expected one of %s%s", all.text,
                     speller.distance <= 2 ? speller_advice(&speller) : "");
}

static int parse_bool(const char *word, uint64_t *number)
{
    if (!find_alternative("no|yes|false|true|off|on|0|1", word, number))
        return weft_fail(WEFT_ERR_INVALID, "expected yes or no");
    *number %= 2;
    return WEFT_OK;
}

static int parse_ranged(const struct weft_option *option, const char *word, uint64_t *number)
{
    const struct unit *units = number_units;
    const char *expected = "a whole number";
    uint64_t max = option->max ? option->max : WEFT_UNLIMITED;
    struct speller speller = {.wrong = word};
    char low[WEFT_MAX_VALUE_TEXT], high[WEFT_MAX_VALUE_TEXT];

    if (option->type == WEFT_OPTION_SIZE) {
        units = size_units;
        expected = "a size in whole bytes, such as 4096, 64K or 1M";
    } else if (option->type == WEFT_OPTION_TIME) {
        units = time_units;
        expected = "a time with its unit (ns, us, ms, s, min or h), such as 50us";
    }
    if (!parse_quantity(word, units, number)) {
        speller_offer(&speller, "unlimited");
        return weft_fail(WEFT_ERR_INVALID, "expected %s%s", expected,
                         speller.distance <= 2 ? speller_advice(&speller) : "");
    }
    if (*number < option->min || *number > max)
        return weft_fail(WEFT_ERR_INVALID, "expected a value from %s to %s",
                         weft_format_value(option, option->min, low),
                         weft_format_value(option, max, high));
    return WEFT_OK;
}

int value_parse(const struct weft_option *option, const char *text, uint64_t *number)
{
    char word[MAX_WORD];

    *number = 0;
    if (option->type == WEFT_OPTION_TEXT) {
        const char *expected = option->check ? option->check(text) : NULL;

        return expected ? weft_fail(WEFT_ERR_INVALID, "expected %s", expected) : WEFT_OK;
    }
    if ((size_t)snprintf(word, sizeof(word), "%s", text) >= sizeof(word))
        return weft_fail(WEFT_ERR_INVALID, "expected at most %zu characters", sizeof(word) - 1);
    lower_case(word);
    if (option->type == WEFT_OPTION_BOOL)
        return parse_bool(word, number);
    if (option->type == WEFT_OPTION_CHOICE)
        return parse_choice(option->choices, word, number);
    return parse_ranged(option, word, number);
}

const char *weft_format_value(const struct weft_option *option, uint64_t number,
                              char text[WEFT_MAX_VALUE_TEXT])
{
    const struct unit *unit = option->type == WEFT_OPTION_TIME ? time_units : size_units;

    text[0] = '\0';
    if (option->type == WEFT_OPTION_BOOL) {
        alternative("no|yes", number != 0, text);
    } else if (option->type == WEFT_OPTION_CHOICE) {
        alternative(option->choices, number, text);
    } else if (number == WEFT_UNLIMITED) {
        snprintf(text, WEFT_MAX_VALUE_TEXT, "unlimited");
    } else if (option->type == WEFT_OPTION_NUMBER || !number) {
        snprintf(text, WEFT_MAX_VALUE_TEXT, "%" PRIu64, number);
    } else {
        while (number % unit->worth)
            unit++;
        snprintf(text, WEFT_MAX_VALUE_TEXT, "%" PRIu64 "%.*s", number / unit->worth,
                 (int)strcspn(unit->spellings, "|"), unit->spellings);
    }
    return text;
}

int weft_parse_size(const char *text, uint64_t *bytes)
{
    return value_parse(&(struct weft_option){.type = WEFT_OPTION_SIZE}, text, bytes);
}

int weft_parse_time(const char *text, uint64_t *ns)
{
    return value_parse(&(struct weft_option){.type = WEFT_OPTION_TIME}, text, ns);
}
