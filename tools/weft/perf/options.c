#include "options.h"
#include <ctype.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <weft/config.h>

const char *const test_names[TEST_COUNT] = {"latency", "stream"};
const char *const op_names[OP_COUNT] = {"send", "write", "write-data", "read", "atomic"};
static const char *const memory_names[MEMORY_COUNT] = {"plain", "weft"};

static const struct option known[] = {
    {"compare", required_argument, NULL, 'C'},
    {"connect", required_argument, NULL, 'c'},
    {"count", required_argument, NULL, 'n'},
    {"help", no_argument, NULL, 'h'},
    {"json", no_argument, NULL, 'j'},
    {"listen", no_argument, NULL, 'l'},
    {"memory", required_argument, NULL, 'm'},
    {"op", required_argument, NULL, 'o'},
    {"peer-config", required_argument, NULL, 'F'},
    {"peer-set", required_argument, NULL, 'S'},
    {"plot", required_argument, NULL, 'p'},
    {"rounds", required_argument, NULL, 'R'},
    {"route", required_argument, NULL, 'r'},
    {"size", required_argument, NULL, 's'},
    {"test", required_argument, NULL, 't'},
    {"time", required_argument, NULL, 'T'},
    {"touch", no_argument, NULL, 'u'},
    {"verify", no_argument, NULL, 'v'},
    {"window", required_argument, NULL, 'w'},
    {0},
};

static int parse_choice(const char *option, const char *const *names, unsigned count,
                        uint8_t *choice)
{
    char list[128] = "";

    for (*choice = 0; *choice < count; ++*choice) {
        if (strcasecmp(optarg, names[*choice]) == 0)
            return EXIT_OK;
        snprintf(list + strlen(list), sizeof(list) - strlen(list), "%s%s", *choice ? "|" : "",
                 names[*choice]);
    }
    *choice = 0;
    return cli_usage_error("--%s takes %s, not \"%s\"", option, list, optarg);
}

static int parse_number(const char *option, uint64_t most, uint64_t *number)
{
    char *end;

    *number = strtoull(optarg, &end, 10);
    if (!isdigit((unsigned char)*optarg) || *end || *number < 1 || *number > most)
        return cli_usage_error("--%s takes a whole number from 1 to %llu, not \"%s\"", option,
                               (unsigned long long)most, optarg);
    return EXIT_OK;
}

static int parse_sizes(struct options *options)
{
    for (char *rest = optarg, *word; (word = strsep(&rest, ","));) {
        uint64_t size;

        if (weft_parse_size(word, &size) != WEFT_OK || size > MAX_SIZE)
            return cli_usage_error("--size takes sizes such as 8,4K,1M, up to %s, not \"%s\"",
                                   cli_size(MAX_SIZE).text, word);
        if (options->size_count == MAX_SIZES)
            return cli_usage_error("--size takes at most %d sizes", MAX_SIZES);
        options->sizes[options->size_count++] = size;
    }
    return EXIT_OK;
}

static int parse_time(struct options *options)
{
    if (weft_parse_time(optarg, &options->time_ns) != WEFT_OK || !options->time_ns ||
        options->time_ns > 3600 * SECOND)
        return cli_usage_error("--time takes a time such as 200ms, up to an hour, not \"%s\"",
                               optarg);
    return EXIT_OK;
}

static int parse_route(struct options *options)
{
    if (!*optarg || strlen(optarg) >= WEFT_MAX_NAME || strpbrk(optarg, ".=; "))
        return cli_usage_error("\"%s\" is not the name of a route", optarg);
    for (char *letter = optarg; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    options->route = optarg;
    return EXIT_OK;
}

static int parse_compared(struct options *options, char **argv)
{
    if (!argv[optind] || argv[optind][0] == '-')
        return cli_usage_error("--compare takes two files");
    options->compared[0] = optarg;
    options->compared[1] = argv[optind++];
    return EXIT_OK;
}

static int take_option(struct options *options, int letter, const char *name, char **argv)
{
    struct job *job = &options->job;
    int status = EXIT_OK;
    uint64_t number;

    switch (letter) {
    case 'C':
        return parse_compared(options, argv);
    case 'c':
        options->connect = true;
        if (weft_address_parse(optarg, &options->address) != WEFT_OK)
            return cli_usage_error("--connect: %s", weft_last_error());
        break;
    case 'n':
        return parse_number(name, UINT64_C(1) << 48, &job->count);
    case 'h':
        options->help = true;
        break;
    case 'j':
        options->json = true;
        break;
    case 'l':
        options->listen = true;
        break;
    case 'm':
        return parse_choice(name, memory_names, MEMORY_COUNT, &job->memory);
    case 'o':
        options->op_given = true;
        return parse_choice(name, op_names, OP_COUNT, &job->op);
    case 'F':
        options->peer_config = optarg;
        break;
    case 'S':
        if (options->peer_setting_count == MAX_PEER_SETTINGS)
            return cli_usage_error("more than %d --peer-set: use --peer-config", MAX_PEER_SETTINGS);
        options->peer_settings[options->peer_setting_count++] = optarg;
        break;
    case 'p':
        options->plot = optarg;
        break;
    case 'R':
        status = parse_number(name, MAX_ROUNDS, &number);
        options->rounds = (unsigned)number;
        break;
    case 'r':
        return parse_route(options);
    case 's':
        return parse_sizes(options);
    case 't':
        status = parse_choice(name, test_names, TEST_COUNT, &job->test);
        options->tests[job->test] = true;
        break;
    case 'T':
        return parse_time(options);
    case 'u':
        job->content = job->content == CONTENT_VERIFIED ? CONTENT_VERIFIED : CONTENT_TOUCHED;
        break;
    case 'v':
        job->content = CONTENT_VERIFIED;
        break;
    case 'w':
        status = parse_number(name, MAX_WINDOW, &number);
        job->window = (uint32_t)number;
        break;
    default:
        return cli_option_error(letter, argv);
    }
    return status;
}

static int check_combination(const struct options *options)
{
    if (options->listen && options->connect)
        return cli_usage_error("--listen and --connect are the two ends: give one to each process");
    if ((options->listen || options->connect) &&
        (options->peer_config || options->peer_setting_count))
        return cli_usage_error("--peer-config and --peer-set are for a peer that this command "
                               "starts; give the other process its own --config or --set");
    if (options->compared[0] && options->cli->attr.config_file)
        return cli_usage_error("--compare reads its two files in place of --config");
    if (options->job.count && options->time_ns)
        return cli_usage_error("give --count or --time, not both");
    for (unsigned i = 0; i < options->size_count; i++)
        if (options->job.op == OP_ATOMIC && options->sizes[i] > WEFT_MAX_ATOMIC)
            return cli_usage_error("an atomic carries at most %d bytes, not %s", WEFT_MAX_ATOMIC,
                                   cli_size(options->sizes[i]).text);
    return EXIT_OK;
}

static bool is_listed(const char *list, const char *name)
{
    char word[32];

    snprintf(word, sizeof(word), "--%s", name);
    return strstr(list, word);
}

int options_parse(struct options *options, const struct cli *cli, const char *allowed, int argc,
                  char **argv)
{
    int letter, index = -1;

    *options = (struct options){.cli = cli, .job.window = DEFAULT_WINDOW};
    for (; (letter = getopt_long(argc, argv, "+:h", known, &index)) != -1; index = -1) {
        const char *name = index < 0 ? "help" : known[index].name;

        if (allowed && !is_listed(allowed, name))
            return cli_usage_error("unknown option --%s", name);
        if (take_option(options, letter, name, argv) != EXIT_OK)
            return EXIT_USAGE;
    }
    if (optind < argc)
        return cli_usage_error("unexpected argument \"%s\"", argv[optind]);
    if (!options->tests[TEST_LATENCY] && !options->tests[TEST_STREAM])
        options->tests[TEST_LATENCY] = options->tests[TEST_STREAM] = true;
    return check_combination(options);
}
