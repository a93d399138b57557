/* What the commands of the weft program share. */
#ifndef WEFT_CLI_H
#define WEFT_CLI_H

#include <stdbool.h>
#include <stdio.h>
#include <sys/types.h>
#include <weft/weft.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

enum exit_status {
    EXIT_OK = 0,
    EXIT_FAILED = 1, /* the job failed */
    EXIT_USAGE = 2,  /* bad usage or configuration */
};

/* The global options, wherever they stood before a "--". */
struct cli {
    struct weft_context_attr attr; /* ready for weft_context_open() */
    /* The same as words, such as "--set", "a.b=c", for another weft process. Ends with NULL. */
    const char *const *words;
    unsigned word_count;
};

/* argv[0] is the command's name, and the global options are taken out. A command answers --help
 * itself, with an example. Returns the exit status. */
typedef int command_fn(const struct cli *cli, int argc, char **argv);

/* Each prints "weft COMMAND: ..." on standard error and returns the exit status that fits. */
int cli_error(const char *format, ...) WEFT_PRINTF(1, 2);       /* EXIT_FAILED */
int cli_usage_error(const char *format, ...) WEFT_PRINTF(1, 2); /* EXIT_USAGE; points to --help */
int cli_weft_error(int status);                                 /* with weft_last_error() */
/* For getopt_long()'s ':' and '?', given an option string that starts with ":". */
int cli_option_error(int option, char **argv);
/* The same, but for 'h' it prints `help` and returns EXIT_OK. */
int cli_other_option(int option, char **argv, const char *help);

/* Names the command in those messages. */
void cli_set_command(const char *name);

/* Writes `text` as a JSON string, with its quotes. Bytes that are not UTF-8 become U+FFFD. */
void cli_json_string(FILE *out, const char *text);

/* Writes `text` with control characters escaped, so that it cannot drive a terminal. */
void cli_plain_string(FILE *out, const char *text);

/* Returned by value, for use in a call: printf("%s", cli_size(length).text) */
struct cli_text {
    char text[32];
};

/* Exact, as the ini takes it: "4097", "4K", "1M", "unlimited". */
struct cli_text cli_size(uint64_t bytes);

/* Rounded, for people: "512 B", "1.5 MiB". */
struct cli_text cli_rounded_size(uint64_t bytes);

/* Says what is wrong with the settings, if anything, and returns the exit status. */
int cli_check_configuration(const struct cli *cli);

/* As fork(), but the child cannot outlive this process. */
pid_t cli_fork_dependent(void);

#endif
