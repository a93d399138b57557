/* Usage: replay TARGET <CORPUS. A corpus has one input on each line, in base 64. */
#include "fuzz.h"

static size_t decode_in_place(char *line)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    size_t count = strspn(line, digits), length = 0;
    unsigned bits = 0, held = 0;

    for (size_t i = 0; i < count; i++) {
        bits = bits << 6 | (unsigned)(strchr(digits, line[i]) - digits);
        held += 6;
        if (held >= 8) {
            held -= 8;
            line[length++] = (char)(bits >> held);
        }
    }
    return length;
}

int main(int argc, char **argv)
{
    target_fn *target = target_prepare(argc == 2 ? argv[1] : NULL);
    char *line = NULL;
    size_t capacity = 0;
    unsigned count = 0;

    while (getline(&line, &capacity, stdin) > 0) {
        size_t length = decode_in_place(line);

        fprintf(stderr, "%s: line %u\n", argv[1], ++count);
        target((struct input){(uint8_t *)line, length});
    }
    free(line);
    return count ? EXIT_SUCCESS : EXIT_FAILURE;
}
