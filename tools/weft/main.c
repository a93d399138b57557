/* The weft program: takes out the global options and runs one command. */
#include "../efasim/launch.h"
#include "commands.h"
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static command_fn run_efasim;

static const struct command {
    const char *name;
    command_fn *run;
    const char *job;
} commands[] = {
    /* Running */
    {"run", run_command, "Run a job on Weft, and sum up what it carried"},

    /* Inspecting */
    {"info", info_command, "Show modules, devices and limits, and why anything is unavailable"},
    {"check", check_command, "Validate the configuration and print every effective setting"},
    {"explain", explain_command, "Show the route for each operation and size, and why"},
    {"stat", stat_command, "Show the counters of a running process, or of a job"},
    {"trace", trace_command, "Decode a recorded run"},

    /* Measuring */
    {"perf", perf_command, "Measure latency and throughput between two processes"},
    {"tune", tune_command, "Measure the routes, and write the best thresholds as an ini"},

    /* Writing modules */
    {"new-module", new_module_command, "Start a module of your own, outside this tree"},
    {"conform", conform_command, "Test whether a module keeps its promises"},

    /* Testing without the hardware */
    {"efasim", run_efasim, "Run a program on the software EFA device"},
};

/* The words of the command line, sorted. No list is longer than twice the line. */
struct invocation {
    struct cli cli;
    const char **settings, **global_words;
    char **arguments; /* the command and its own */
    int setting_count, argument_count;
    bool wants_help, wants_version;
};

static int run_efasim(const struct cli *cli, int argc, char **argv)
{
    if (cli->word_count)
        return cli_usage_error("%s belongs to the program that is run: put it after \"--\"",
                               cli->words[0]);
    return efasim_command(argc, argv);
}

static void print_help(FILE *out)
{
    fputs("Usage: weft [--config FILE] [--set SECTION.KEY=VALUE]... COMMAND [OPTION]...\n\n"
          "Commands:\n",
          out);
    for (size_t i = 0; i < COUNT(commands); i++)
        fprintf(out, "  %-12s%s\n", commands[i].name, commands[i].job);
    fputs("\nOptions, before or after the command:\n"
          "  --config FILE            Read this ini, not WEFT_CONFIG or the installed weft.ini\n"
          "  --set SECTION.KEY=VALUE  Override one setting\n"
          "  --help                   Show this, or the command's own options\n"
          "  --version                Show the version\n\n"
          "Example:\n"
          "  weft perf --size 8,1M --set weft.hardware=hw_tcp\n\n"
          "The exit status is 0 on success, 1 if the job fails, and 2 for bad usage or\n"
          "configuration.\n",
          out);
}

/* Whether `word` is the option, alone or as "--option=value". */
static bool is_option(const char *word, const char *option)
{
    size_t length = strlen(option);

    return strncmp(word, option, length) == 0 && (!word[length] || word[length] == '=');
}

/* Takes the --config or --set at **word, with its value. */
static int take_global(struct invocation *call, char ***word)
{
    struct cli *cli = &call->cli;
    bool is_setting = is_option(**word, "--set");
    const char *option = is_setting ? "--set" : "--config";
    const char *equals = strchr(**word, '=');
    const char *value = equals ? equals + 1 : *++*word;

    if (!value || !*value)
        return cli_usage_error("%s needs a value", option);
    if (is_setting)
        call->settings[call->setting_count++] = value;
    else if (cli->attr.config_file)
        return cli_usage_error("--config is given twice, but only one file is read");
    else
        cli->attr.config_file = value;
    call->global_words[cli->word_count++] = option;
    call->global_words[cli->word_count++] = value;
    return EXIT_OK;
}

static int sort_words(struct invocation *call, char **word)
{
    for (; *word && strcmp(*word, "--") != 0; word++) {
        if (is_option(*word, "--config") || is_option(*word, "--set")) {
            if (take_global(call, &word) != EXIT_OK)
                return EXIT_USAGE;
        } else if (strcmp(*word, "--version") == 0) {
            call->wants_version = true;
        } else if (!call->argument_count &&
                   (!strcmp(*word, "--help") || !strcmp(*word, "-h") || !strcmp(*word, "help"))) {
            call->wants_help = true;
        } else {
            call->arguments[call->argument_count++] = *word;
        }
    }
    while (*word)
        call->arguments[call->argument_count++] = *word++;
    return EXIT_OK;
}

static int dispatch(struct invocation *call)
{
    static char help[] = "--help";
    const char *name = call->arguments[0];

    if (call->wants_version) {
        printf("weft %s\n", weft_version());
        return EXIT_OK;
    }
    if (!name) {
        print_help(call->wants_help ? stdout : stderr);
        return call->wants_help ? EXIT_OK : EXIT_USAGE;
    }
    if (call->wants_help) {
        call->arguments[1] = help;
        call->arguments[2] = NULL;
        call->argument_count = 2;
    }
    for (size_t i = 0; i < COUNT(commands); i++) {
        if (strcmp(name, commands[i].name) == 0) {
            cli_set_command(name);
            return commands[i].run(&call->cli, call->argument_count, call->arguments);
        }
    }
    return cli_usage_error("unknown %s \"%s\"", *name == '-' ? "option" : "command", name);
}

/* A closed standard stream stays unusable, but no file or socket gets its number. */
static void occupy_closed_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", (fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) | O_CLOEXEC);
}

int main(int argc, char **argv)
{
    size_t room = 2 * (size_t)argc + 1;
    struct invocation call = {
        .settings = calloc(room, sizeof(char *)),
        .global_words = calloc(room, sizeof(char *)),
        .arguments = calloc(room, sizeof(char *)),
    };
    int status;

    occupy_closed_streams();
    call.cli.attr.size = sizeof(call.cli.attr);
    call.cli.attr.settings = call.settings;
    call.cli.words = call.global_words;
    if (!call.settings || !call.global_words || !call.arguments)
        status = cli_error("out of memory");
    else if ((status = sort_words(&call, argv + 1)) == EXIT_OK)
        status = dispatch(&call);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == EXIT_OK)
        status = cli_error("cannot write the output: %s", strerror(errno));
    free(call.settings);
    free(call.global_words);
    free(call.arguments);
    return status;
}
