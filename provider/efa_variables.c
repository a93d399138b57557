/* The variables of libfabric's EFA provider that have a counterpart in Weft. They become the
 * context's defaults, so every other source of configuration overrides them. */
#include "provider.h"
#include <ctype.h>
#include <stdio.h>
#include <strings.h>

enum form {
    BYTES,     /* the value follows the setting */
    SWITCH,    /* "yes" or "no" follows the setting */
    WHEN_OFF,  /* the setting applies as it stands, if the value is false */
    WHEN_ANY,  /* the same, if the value is a number of bytes above 0 */
    INTERFACE, /* the list of names follows the setting; "all" changes nothing */
};

static const struct counterpart {
    const char *variable;
    enum form form;
    const char *setting;
} counterparts[] = {
    {"FI_EFA_INTER_MAX_MEDIUM_MESSAGE_SIZE", BYTES, "route.medium.hw_efa.max_size="},
    {"FI_EFA_INTER_MIN_READ_MESSAGE_SIZE", BYTES, "route.longread.hw_efa.min_size="},
    {"FI_EFA_INTER_MIN_READ_MESSAGE_SIZE", BYTES, "route.runt.hw_efa.min_size="},
    {"FI_EFA_INTER_MIN_READ_WRITE_SIZE", BYTES, "route.write_longread.hw_efa.min_size="},
    {"FI_EFA_RUNT_SIZE", BYTES, "proto_runt.budget="},
    {"FI_EFA_RUNT_SIZE", WHEN_ANY, "route.runt.hw_efa.priority=60"},
    {"FI_EFA_USE_DEVICE_RDMA", SWITCH, "route.longread.hw_efa.enabled="},
    {"FI_EFA_USE_DEVICE_RDMA", SWITCH, "route.runt.hw_efa.enabled="},
    {"FI_EFA_USE_DEVICE_RDMA", SWITCH, "route.write_longread.hw_efa.enabled="},
    {"FI_EFA_USE_DEVICE_RDMA", SWITCH, "route.write_direct.hw_efa.enabled="},
    {"FI_EFA_USE_DEVICE_RDMA", SWITCH, "route.read_direct.hw_efa.enabled="},
    {"FI_EFA_USE_UNSOLICITED_WRITE_RECV", SWITCH, "hw_efa.unsolicited_write_recv="},
    {"FI_EFA_IFACE", INTERFACE, "hw_efa.device="},
    {"FI_EFA_ENABLE_SHM_TRANSFER", WHEN_OFF, "weft.hardware=hw_efa?, hw_tcp"},
};

#define COUNTERPARTS (sizeof counterparts / sizeof *counterparts)
_Static_assert(COUNTERPARTS <= MAX_EFA_SETTINGS, "each may add a setting");

static int refuse(const struct counterpart *row, const char *value, const char *expected)
{
    complain("%s is \"%s\"; it must be %s", row->variable, value, expected);
    return -FI_EINVAL;
}

/* 1 or 0 for the words that libfabric takes, else -1. */
static int truth(const char *value)
{
    static const char *const words[] = {"0", "1", "no", "yes", "off", "on", "false", "true"};

    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        if (strcasecmp(value, words[i]) == 0)
            return (int)(i % 2);
    return -1;
}

static int join(char **setting, const char *start, const char *end)
{
    if (asprintf(setting, "%s%s", start, end) >= 0)
        return 0;
    *setting = NULL;
    return -FI_ENOMEM;
}

static int translate_bytes(const struct counterpart *row, const char *value, char **setting)
{
    char *rest, digits[24];

    errno = 0;
    unsigned long long bytes = strtoull(value, &rest, 0);
    if (!isdigit((unsigned char)*value) || *rest || errno)
        return refuse(row, value, "a number of bytes");
    if (row->form == WHEN_ANY)
        return bytes ? join(setting, row->setting, "") : 0;
    snprintf(digits, sizeof digits, "%llu", bytes);
    return join(setting, row->setting, digits);
}

/* Leaves *setting NULL if the value changes nothing. */
static int translate(const struct counterpart *row, const char *value, char **setting)
{
    if (row->form == BYTES || row->form == WHEN_ANY)
        return translate_bytes(row, value, setting);
    if (row->form == INTERFACE)
        return strcmp(value, "all") ? join(setting, row->setting, value) : 0;

    int on = truth(value);
    if (on < 0)
        return refuse(row, value, "0 or 1");
    if (row->form == WHEN_OFF)
        return on ? 0 : join(setting, row->setting, "");
    const char *word = on ? "yes" : "no";
    return join(setting, row->setting, word);
}

int efa_settings_init(struct efa_settings *settings)
{
    char **next = settings->list;
    int result = 0;

    *settings = (struct efa_settings){0};
    for (size_t i = 0; i < COUNTERPARTS && !result; i++) {
        const char *value = getenv(counterparts[i].variable);
        if (value && *value)
            result = translate(&counterparts[i], value, next);
        if (*next)
            next++;
    }
    return result;
}

void efa_settings_fini(struct efa_settings *settings)
{
    for (char **setting = settings->list; *setting; setting++)
        free(*setting);
}
