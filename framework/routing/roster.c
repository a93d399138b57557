/* The roster lists a context's modules and services for its Weft peers. Each entry is
 * kind/1, name_length/1, number_count/1, version/4, the name, and the packet numbers. */
#include "base/bytes.h"
#include "plan.h"

#define ENTRY_HEADER_SIZE 7

enum entry_kind {
    ENTRY_PROTOCOL,
    ENTRY_SERVICE,
    ENTRY_HARDWARE
};

static size_t entry_size(const uint8_t *entry)
{
    return (size_t)ENTRY_HEADER_SIZE + entry[1] + entry[2];
}

static bool append(struct plan *plan, enum entry_kind kind, const char *name, uint32_t version,
                   const uint8_t *numbers, size_t number_count)
{
    uint8_t *entry = plan->roster + plan->roster_size;
    size_t name_length = strlen(name);

    if (plan->roster_size + ENTRY_HEADER_SIZE + name_length + number_count > MAX_ROSTER_SIZE)
        return false;
    entry[0] = kind;
    entry[1] = (uint8_t)name_length;
    entry[2] = (uint8_t)number_count;
    store32(entry + 3, version);
    copy_bytes(entry + ENTRY_HEADER_SIZE, name, name_length);
    copy_bytes(entry + ENTRY_HEADER_SIZE + name_length, numbers, number_count);
    plan->roster_size += entry_size(entry);
    return true;
}

int roster_write(struct plan *plan, const struct weft_context *context)
{
    bool fits = true;

    plan->roster_size = 0;
    for (unsigned i = 0; i < plan->module_count; i++) {
        const struct config_module *loaded = plan->modules[i]->loaded;

        fits &=
            append(plan, ENTRY_PROTOCOL, loaded->info.name, loaded->info.wire_version,
                   plan->modules[i]->numbers, module_is_private(loaded) ? loaded->type_count : 0);
        for (unsigned j = 0; j < loaded->service_count; j++)
            fits &= append(plan, ENTRY_SERVICE, loaded->services[j].name,
                           loaded->services[j].version, NULL, 0);
    }
    /* These are only a check, so they give way when room is short. */
    for (unsigned i = 0; i < context->device_count; i++) {
        const struct weft_module_info *info = &context->devices[i].module.loaded->info;

        append(plan, ENTRY_HARDWARE, info->name, info->wire_version, NULL, 0);
    }
    if (!fits)
        return weft_fail(WEFT_ERR_LIMIT,
                         "the names of the protocol modules and their services take more than the "
                         "%d bytes that peers exchange: list fewer in weft.protocols",
                         MAX_ROSTER_SIZE);
    return WEFT_OK;
}

bool roster_valid(const uint8_t *roster, size_t size)
{
    size_t at = 0;

    while (at + ENTRY_HEADER_SIZE <= size)
        at += entry_size(roster + at);
    return at == size && size <= MAX_ROSTER_SIZE;
}

static const uint8_t *find(const uint8_t *roster, size_t size, enum entry_kind kind,
                           const char *name)
{
    for (size_t at = 0; at < size; at += entry_size(roster + at)) {
        const uint8_t *entry = roster + at;

        if (entry[0] == kind && entry[1] == strlen(name) &&
            memcmp(entry + ENTRY_HEADER_SIZE, name, entry[1]) == 0)
            return entry;
    }
    return NULL;
}

/* The peer's entry, if it agrees with the plan's own in version and number of types. */
static const uint8_t *shared(const struct plan *plan, const uint8_t *roster, size_t size,
                             enum entry_kind kind, const char *name)
{
    const uint8_t *ours = find(plan->roster, plan->roster_size, kind, name);
    const uint8_t *theirs = find(roster, size, kind, name);

    return ours && theirs && memcmp(ours, theirs, ENTRY_HEADER_SIZE) == 0 ? theirs : NULL;
}

uint64_t roster_compare(const struct plan *plan, const uint8_t *roster, size_t size,
                        uint8_t numbers[UINT8_MAX + 1])
{
    uint64_t routes = 0;

    for (unsigned i = 0; i < plan->module_count; i++) {
        const struct module *module = plan->modules[i];
        const uint8_t *entry = shared(plan, roster, size, ENTRY_PROTOCOL, module->public.name);

        for (unsigned j = 0; entry && j < entry[2]; j++) {
            if (!module->loaded->types[j].number)
                numbers[module->numbers[j]] = entry[ENTRY_HEADER_SIZE + entry[1] + j];
        }
    }
    for (unsigned i = 0; i < plan->config->route_count; i++) {
        const struct route *route = &plan->routes[i];
        const char *service = route->declared->service;

        if (shared(plan, roster, size, ENTRY_PROTOCOL, route->module->name) &&
            (!service || shared(plan, roster, size, ENTRY_SERVICE, service)))
            routes |= (uint64_t)1 << i;
    }
    return routes;
}

int roster_check_hardware(const uint8_t *roster, size_t size, const struct device *device)
{
    const struct weft_module_info *info = &device->module.loaded->info;
    const uint8_t *entry = find(roster, size, ENTRY_HARDWARE, info->name);

    if (!entry || load32(entry + 3) == info->wire_version)
        return WEFT_OK;
    return weft_fail(WEFT_ERR_UNSUPPORTED,
                     "%s has wire version %u here and %u there: install the same on both sides",
                     info->name, info->wire_version, load32(entry + 3));
}
