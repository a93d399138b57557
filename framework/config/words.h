/* Names, lists of names, and the nearest spelling of a wrong one. */
#ifndef CONFIG_WORDS_H
#define CONFIG_WORDS_H

#include <stdbool.h>
#include <weft/weft.h>

#define BLANKS " \t\v\f\r\n"
#define MAX_WORD 80

/* Both work in place. */
char *trim(char *text);
char *lower_case(char *text);

/* Whether it can name a module, route, service or option. */
bool is_name(const char *text);

/* Takes the next word of a list, in lower case and cut to fit. False at the end. */
bool next_word(const char **list, char word[MAX_WORD]);
/* Whether a list of modules has this one, with or without a "?". */
bool list_names(const char *list, const char *module);

/* A message that is built in parts, and cut if it grows too long. */
struct phrase {
    char text[768];
};

void phrase_add(struct phrase *phrase, const char *format, ...) WEFT_PRINTF(2, 3);
void phrase_list(struct phrase *phrase, const char *separator, const char *item);

/* Set `wrong`, zero the rest, and offer each valid spelling. */
struct speller {
    const char *wrong;
    char nearest[MAX_WORD];
    unsigned distance; /* in letters added, dropped, changed or swapped */
    struct phrase advice;
};

void speller_offer(struct speller *speller, const char *valid);

/* The end of a message: "; did you mean ...?", or "" if nothing was offered. */
const char *speller_advice(struct speller *speller);

#endif
