/* The core's own options, and settling them and the modules'. */
#include "private.h"
#include <stdlib.h>
#include <string.h>

static const char *check_rails(const char *text)
{
    char *end;
    unsigned long count = strtoul(text, &end, 10);

    _Static_assert(WEFT_MAX_RAILS == 32, "the text says so");
    return strcasecmp(text, "auto") == 0 || (!*end && count >= 1 && count <= WEFT_MAX_RAILS)
               ? NULL
               : "auto, or a number from 1 to 32";
}

static const struct weft_option core_options[] = {
    {"weft.hardware", WEFT_OPTION_TEXT, "",
     "Hardware modules. Each peer gets the first that reaches it. One that cannot open is an "
     "error, unless it ends in \"?\"."},
    {"weft.protocols", WEFT_OPTION_TEXT, "", "Protocol modules, which bring the routes."},
    {"weft.filters", WEFT_OPTION_TEXT, "",
     "Filter modules, which every packet passes: in this order on its way out, and in reverse on "
     "its way in."},
    {"weft.module_path", WEFT_OPTION_TEXT, "",
     "Directories searched for modules before the installed one, separated by \":\"."},
    {"weft.follow", WEFT_OPTION_BOOL, "no",
     "Apply the file's protocols and routes again whenever it changes."},
    {"weft.plain_messages", WEFT_OPTION_BOOL, "yes",
     "Send and deliver a one-packet message with no operation and no step where nothing is in its "
     "way. With no, results are the same, but slower."},
    {"memory.max_registrations", WEFT_OPTION_NUMBER, "unlimited",
     "Registrations that Weft makes by itself for transfers, on any hardware. 0 forces the "
     "fallbacks."},
    {"memory.registration_cache", WEFT_OPTION_BOOL, "yes",
     "Keep costly registrations for the next transfer from the same memory."},
    {"memory.max_unexpected", WEFT_OPTION_SIZE, "64M",
     "Memory in each endpoint for messages that arrive before their receive. Past it, senders "
     "hold their messages until they are matched."},
    {"memory.max_overdraft", WEFT_OPTION_SIZE, "1G",
     "More memory for such messages, used only while the program waits for something that is "
     "behind them."},
    {"limits.operations", WEFT_OPTION_NUMBER, "262144",
     "Operations that an endpoint has started and not yet ended.", 1, 1048576},
    {"limits.receives", WEFT_OPTION_NUMBER, "1048576", "Receives posted on an endpoint.", 1,
     2097152},
    {"limits.peers", WEFT_OPTION_NUMBER, "1048576", "Peers of an endpoint.", 1, 16777216},
    {"peer.handshake_timeout", WEFT_OPTION_TIME, "unlimited",
     "How long an operation waits for the handshake of a peer that lives but makes no progress."},
    {"peer.reconnect_timeout", WEFT_OPTION_TIME, "30s",
     "How long to look for another way to a peer whose link has broken. With 0, a broken link "
     "loses the peer, and packets are not kept."},
    {"peer.rails", WEFT_OPTION_TEXT, "auto",
     "The most rails that carry one peer's traffic. With auto, all that the hardware has, but the "
     "ranks of a host share out devices that pin memory. With 1, nothing is spread.",
     .check = check_rails},
    {"peer.stripe_min_size", WEFT_OPTION_SIZE, "256K",
     "The shortest message, read, write or batch that is spread over rails.", 1},
    {"peer.probe_interval", WEFT_OPTION_TIME, "1s",
     "How often to probe a silent peer that operations wait for, on hardware that does not report "
     "a lost peer."},
    {"peer.drain_timeout", WEFT_OPTION_TIME, "2s",
     "How long closing an endpoint goes on sending what is pending."},
    {"peer.first_msg_id", WEFT_OPTION_NUMBER, "0",
     "The first message's id, to test the wrap-around. It must be equal on all peers.", 0,
     UINT32_MAX},
    {"progress.thread", WEFT_OPTION_CHOICE, "auto",
     "Whether a thread moves traffic while the application is away. With auto it does for "
     "libfabric and Python programs, and for endpoints opened with WEFT_EP_PROGRESS_THREAD.",
     .choices = "auto|yes|no"},
    {"wait.mode", WEFT_OPTION_CHOICE, "sleep",
     "What a blocking wait does once it has spun for wait.spin.", .choices = "spin|yield|sleep"},
    {"wait.spin", WEFT_OPTION_TIME, "50us", "How long a wait polls before it yields or sleeps."},
    {"log.level", WEFT_OPTION_CHOICE, "notice", "The least urgent messages that are logged.",
     .choices = "error|notice|info|debug"},
    {0},
};

const struct weft_option *weft_core_options(void)
{
    return core_options;
}

static uint64_t number(const struct weft_config *config, const char *name)
{
    return weft_config_find(config, name)->number;
}

void fill_core_settings(struct weft_config *config)
{
    config->core = (struct core_settings){
        .follow = number(config, "weft.follow"),
        .plain = number(config, "weft.plain_messages"),
        .max_registrations = number(config, "memory.max_registrations"),
        .registration_cache = number(config, "memory.registration_cache"),
        .max_unexpected = number(config, "memory.max_unexpected"),
        .max_overdraft = number(config, "memory.max_overdraft"),
        .max_operations = number(config, "limits.operations"),
        .max_receives = number(config, "limits.receives"),
        .max_peers = number(config, "limits.peers"),
        .handshake_timeout_ns = number(config, "peer.handshake_timeout"),
        .reconnect_timeout_ns = number(config, "peer.reconnect_timeout"),
        .max_rails = strtoul(weft_config_find(config, "peer.rails")->text, NULL, 10),
        .stripe_min_size = number(config, "peer.stripe_min_size"),
        .probe_interval_ns = number(config, "peer.probe_interval"),
        .drain_timeout_ns = number(config, "peer.drain_timeout"),
        .first_msg_id = number(config, "peer.first_msg_id"),
        .progress_thread = THREAD_AUTO + number(config, "progress.thread"),
        .wait_mode = WAIT_SPIN + number(config, "wait.mode"),
        .spin_ns = number(config, "wait.spin"),
        .log_level = WEFT_LOG_ERROR + number(config, "log.level"),
    };
}

const char *split_core_name(const struct weft_option *option, char section[WEFT_MAX_NAME])
{
    size_t length = strcspn(option->name, ".");

    snprintf(section, WEFT_MAX_NAME, "%.*s", (int)length, option->name);
    return option->name + length + 1;
}

bool is_core_section(const char *name)
{
    char section[WEFT_MAX_NAME];

    for (const struct weft_option *option = core_options; option->name; option++) {
        split_core_name(option, section);
        if (strcmp(section, name) == 0)
            return true;
    }
    return false;
}

static int settle(struct weft_config *config, const char *section, const char *key,
                  const struct weft_option *option)
{
    const struct entry *entry = entries_find(&config->rest->entries, section, key);

    return settings_add(config, section, key, setting_from(option, entry));
}

int settle_options(struct weft_config *config)
{
    const struct weft_option *option;
    char section[WEFT_MAX_NAME];
    int status = WEFT_OK;

    for (option = core_options; option->name && status == WEFT_OK; option++) {
        const char *key = split_core_name(option, section);

        status = settle(config, section, key, option);
    }
    for (const struct module_file *file = config->rest->catalog.files; file; file = file->next) {
        if (!file->listed || file->problem)
            continue;
        for (option = file->module.info.options; option->name && status == WEFT_OK; option++)
            status = settle(config, file->name, option->name, option);
    }
    return status;
}
