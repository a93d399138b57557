/* The targets that need no traffic: addresses, the ini and trace files. */
#include "../../modules/hw_tcp/locator.h"
#include "commands.h"
#include "fuzz.h"

#include <getopt.h>
#include <weft/config.h>
#include <weft/inspect.h>

/* Form feeds divide an input into files. */
static const char *take_file(struct input *input, unsigned slot)
{
    const uint8_t *end = memchr(input->bytes, '\f', input->left);
    struct input contents = take_bytes(input, end ? (size_t)(end - input->bytes) : input->left);

    take_byte(input);
    return file_with(contents, slot);
}

/* ---- Addresses. Nothing is ever sent to one. ---- */

static void check_round_trip(const struct weft_address *address)
{
    char text[WEFT_MAX_ADDRESS_TEXT];
    struct weft_address parsed;

    weft_address_format(address, text);

    int status = weft_address_parse(text, &parsed);

    insist(status == weft_address_check(address));
    insist(status || (parsed.length == address->length &&
                      memcmp(parsed.bytes, address->bytes, parsed.length) == 0));
}

static void no_completion(void *arg, const struct weft_completion *completion)
{
    insist(!completion);
}

static void check_insertion(const struct weft_address *address)
{
    static struct weft_context *context;
    struct weft_ep_attr attr = {sizeof(attr), no_completion};
    struct weft_ep *ep;
    weft_peer_t first, second;

    if (!context)
        context = context_with((const char *[]){"weft.hardware=hw_shm", NULL});
    insist(!weft_ep_open(context, &attr, &ep));
    if (weft_peer_insert(ep, address, NULL, &first) == WEFT_OK) {
        insist(!weft_peer_insert(ep, address, NULL, &second) && first == second);
        insist(!weft_peer_remove(ep, first));
    }
    insist(!weft_ep_close(ep));
}

void fuzz_address(struct input input)
{
    char *text = strndup((const char *)input.bytes, input.left);
    struct weft_address address = {0};
    struct locator locator;

    if (weft_address_parse(text, &address) == WEFT_OK)
        check_round_trip(&address);
    free(text);
    if (locator_decode(input.bytes, (uint32_t)input.left, &locator))
        insist(locator.port && locator.count <= COUNT(locator.candidates));

    address.length = input.left;
    memcpy(address.bytes, input.bytes,
           take_bytes(&(struct input){input.bytes, input.left}, WEFT_MAX_ADDRESS).left);
    if (address.length <= WEFT_MAX_ADDRESS)
        check_round_trip(&address);
    if (weft_address_check(&address) == WEFT_OK)
        check_insertion(&address);
}

/* ---- The ini. It is read and asked about routes, but never started. ---- */

static void check_verdict(void *arg, const struct weft_verdict *verdict)
{
    insist(*verdict->route && (verdict->outcome != WEFT_LOST || *verdict->reason));
}

static void ask_about_routes(const struct weft_config *config, uint32_t kind)
{
    struct weft_question question = {sizeof(question), config, .hardware = "hw_shm", .mtu = 8192,
                                     .kind = kind};
    uint64_t same_up_to;

    question.capabilities = question.peer_capabilities = WEFT_HW_READ | WEFT_HW_WRITE;
    while (!weft_explain(&question, check_verdict, NULL, &same_up_to) && same_up_to < UINT64_MAX) {
        insist(same_up_to >= question.length);
        question.length = same_up_to + 1;
    }
}

/* The files include each other by their numbers, and without a slash nothing else of the host's. */
void fuzz_ini(struct input input)
{
    if (memmem(input.bytes, input.left, "include", 7) && memchr(input.bytes, '/', input.left))
        return;

    const char *defaults[] = {"weft.hardware=hw_shm,hw_tcp", NULL};
    uint32_t kind = input.left % (WEFT_ATOMIC + 1);
    struct weft_context_attr attr = {sizeof(attr), take_file(&input, 0), .defaults = defaults};
    const struct weft_setting *setting;
    struct weft_config *config;

    for (unsigned slot = 1; slot < FILE_SLOTS; slot++)
        take_file(&input, slot);

    int status = weft_config_open(&attr, &config);

    if (status) {
        insist(status == WEFT_ERR_CONFIG && *weft_last_error());
        return;
    }
    for (size_t i = 0; (setting = weft_config_setting(config, i)); i++)
        insist(weft_config_find(config, setting->name) == setting && *setting->origin);
    ask_about_routes(config, kind);
    weft_config_close(config);
}

/* ---- Traces ---- */

static void print_trace(int argc, char **argv)
{
    FILE *real_out = stdout, *real_err = stderr;
    char *output;
    size_t length;

    stdout = stderr = open_memstream(&output, &length);
    optind = 0;

    int status = trace_command(NULL, argc, argv);

    fclose(stdout);
    stdout = real_out;
    stderr = real_err;
    insist(length && (status == EXIT_OK || status == EXIT_FAILED));
    for (size_t i = 0; i < length; i++)
        insist((uint8_t)output[i] >= ' ' || output[i] == '\n');
    free(output);
}

void fuzz_trace(struct input input)
{
    bool divide = memchr(input.bytes, '\f', input.left);
    char *paths[2];

    for (unsigned slot = 0; slot < COUNT(paths); slot++)
        paths[slot] = (char *)take_file(&input, slot);
    print_trace(divide ? 3 : 2, (char *[]){"trace", paths[0], paths[1], NULL});
    print_trace(divide ? 4 : 3, (char *[]){"trace", "--perfetto", paths[0], paths[1], NULL});
}
