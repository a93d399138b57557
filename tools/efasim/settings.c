#include "settings.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "fabric.h"

struct key {
    const char *name;
    size_t offset;
    const char *initial; /* NULL: see settings_init() */
    uint32_t min, max;   /* 0 to 1 is a yes or no */
    enum {
        FIXED,
        LIVE
    } life;
    const char *help;
};

#define KEY(field) #field, offsetof(struct settings, field)

static const struct key keys[] = {
    {KEY(part), NULL, 0xefa0, 0xefaf, FIXED, "PCI part: 0xefa2, or 0xefa0 without rdma_read"},
    {KEY(rdma_read), "yes", 0, 1, FIXED, "RDMA read"},
    {KEY(rdma_write), "yes", 0, 1, FIXED, "RDMA write, with or without immediate"},
    {KEY(rnr_retry), "yes", 0, 1, FIXED, "a QP may limit its retries; otherwise they are endless"},
    {KEY(sgid), "yes", 0, 1, FIXED, "completions give the GID of an unknown sender"},
    {KEY(unsolicited_write_recv), "yes", 0, 1, FIXED, "a write with immediate needs no receive"},
    {KEY(cq_events), "yes", 0, 1, FIXED, "a completion queue can wake a sleeping program"},
    {KEY(fork_safe), "yes", 0, 1, FIXED, "the kernel protects registered memory across a fork"},

    {KEY(mtu), "8928", 256, UINT16_MAX, FIXED, "largest packet, in bytes"},
    {KEY(inline_size), "32", 0, MAX_INLINE, FIXED, "largest inline send, in bytes"},
    {KEY(max_sq_wr), "4096", 16, 4096, FIXED, "deepest send queue"},
    {KEY(max_rq_wr), "32768", 16, MAX_QUEUE_DEPTH, FIXED, "descriptors in a receive queue"},
    {KEY(max_rdma_size), "1073741824", 4096, 1 << 30, FIXED, "longest read or write, in bytes"},
    {KEY(max_mr), "262144", 0, FABRIC_REGIONS, LIVE, "memory registrations"},
    {KEY(max_ah), "1024", 0, FABRIC_DEVICES, LIVE, "address handles"},
    {KEY(max_qp), "256", 0, FABRIC_QPS, LIVE, "queue pairs"},
    {KEY(max_cqe), "32768", 64, MAX_QUEUE_DEPTH, FIXED, "deepest completion queue"},
    {KEY(memlock_kib), NULL, 0, NEVER, LIVE, "a process may register N KiB, whatever `ulimit -l`"},
    {KEY(register_us), "50", 0, 1000000, LIVE, "how long registering or deregistering takes"},
    {KEY(pin_ns), "20", 0, 1000000, LIVE, "and how much longer registering takes for each page"},

    {KEY(seed), "1", 0, UINT32_MAX, FIXED, "seed for reorder and rnr_percent"},
    {KEY(reorder), "no", 0, 1, LIVE, "run and complete this device's requests in any order"},
    {KEY(rnr_percent), "0", 0, 100, LIVE, "bounce this share of the packets that arrive here"},
    {KEY(unreachable), "no", 0, 1, LIVE, "requests to and from here end with status 15"},
    {KEY(unresponsive), "no", 0, 1, LIVE, "requests to and from here end with status 13"},
    {KEY(unresponsive_after), NULL, 0, NEVER, LIVE, "turn unresponsive after N more arrivals"},
    {KEY(timeout_ms), "100", 0, 600000, LIVE, "how long this device waits for a silent one"},
    {KEY(fail_next), "0", 0, 255, LIVE, "end this device's next request with status N"},
    {KEY(fail_arrival), "0", 0, 255, LIVE, "end the next packet or immediate here with status N"},
    {KEY(fail_deregister), "0", 0, NEVER, LIVE, "fail the next N deregistrations"},
};

#define KEY_COUNT (sizeof(keys) / sizeof(keys[0]))

static bool is_switch(const struct key *key)
{
    return key->max == 1;
}

static bool parse_switch(const char *text, uint32_t *value)
{
    static const char *const words[] = {"no", "yes", "off", "on", "false", "true", "0", "1"};

    for (size_t i = 0; i < sizeof(words) / sizeof(words[0]); i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *value = i % 2;
            return true;
        }
    }
    return false;
}

static bool parse_value(const struct key *key, const char *text, struct settings *settings)
{
    uint32_t *value = (uint32_t *)((char *)settings + key->offset);
    char *end;

    if (is_switch(key))
        return parse_switch(text, value);

    errno = 0;
    unsigned long long number = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
    if (!isdigit((unsigned char)*text) || *end || errno || number < key->min || number > key->max)
        return false;
    *value = number;
    return true;
}

static const struct key *find_key(const char *name)
{
    for (size_t i = 0; i < KEY_COUNT; i++)
        if (strcasecmp(name, keys[i].name) == 0)
            return &keys[i];
    return NULL;
}

static void describe_bad_value(const struct key *key, const char *value, struct complaint *why)
{
    char wanted[48] = "yes or no";

    if (key->offset == offsetof(struct settings, part))
        snprintf(wanted, sizeof(wanted), "%#x to %#x", key->min, key->max);
    else if (!is_switch(key))
        snprintf(wanted, sizeof(wanted), "a number from %u to %u", key->min, key->max);
    snprintf(why->text, sizeof(why->text), "%s takes %s, not \"%s\"", key->name, wanted, value);
}

static bool apply_one(struct settings *settings, char *pair, bool live, struct complaint *why)
{
    char *value = pair;
    const char *name = strsep(&value, "=");
    const struct key *key = find_key(name);

    if (!key)
        snprintf(why->text, sizeof(why->text), "the device has no key \"%s\"", name);
    else if (!value)
        snprintf(why->text, sizeof(why->text), "%s needs a value: write %s=VALUE", name, name);
    else if (live && key->life == FIXED)
        snprintf(why->text, sizeof(why->text), "%s cannot change on a running device", name);
    else if (!parse_value(key, value, settings))
        describe_bad_value(key, value, why);
    else
        return true;
    return false;
}

bool settings_init(struct settings *settings, struct complaint *why)
{
    const char *common = getenv(ENV_KEYS);

    *settings = (struct settings){.memlock_kib = NEVER, .unresponsive_after = NEVER};
    for (size_t i = 0; i < KEY_COUNT; i++)
        if (keys[i].initial)
            parse_value(&keys[i], keys[i].initial, settings);
    return settings_apply(settings, common ? common : "", false, why);
}

bool settings_apply(struct settings *settings, const char *list, bool live, struct complaint *why)
{
    struct settings changed = *settings;

    while (*list) {
        char pair[96];
        size_t length = strcspn(list, ",");

        if (length >= sizeof(pair)) {
            snprintf(why->text, sizeof(why->text), "\"%.40s...\" is too long for a setting", list);
            return false;
        }
        memcpy(pair, list, length);
        pair[length] = '\0';
        if (length && !apply_one(&changed, pair, live, why))
            return false;
        list += length + (list[length] == ',');
    }
    *settings = changed;
    return true;
}

uint32_t settings_part(const struct settings *settings)
{
    if (settings->part)
        return settings->part;
    /* libfabric takes RDMA read for granted on the later parts, and aborts without it. */
    return settings->rdma_read ? 0xefa2 : PART_FIRST_GENERATION;
}

void settings_print_help(FILE *out)
{
    for (size_t i = 0; i < KEY_COUNT; i++) {
        const struct key *key = &keys[i];
        char example[48];

        snprintf(example, sizeof(example), "%s=%s", key->name, key->initial ? key->initial : "N");
        fprintf(out, "  %-27s%c %s\n", example, key->life == LIVE ? '*' : ' ', key->help);
    }
}
