/* Checks a module's descriptor, and copies it from the struct sizes that it was built with to ours,
 * so that the rest of the core can trust it. */
#include "base/sized.h"
#include "catalog.h"
#include "value.h"
#include "wire/wire.h"
#include "words.h"
#include <string.h>

#define MAX_ELEMENTS 256
#define MAX_ELEMENT_SIZE 4096

#define NAME_RULE "up to 31 lower-case letters, digits, \"_\" and \"-\""
#define flaw(...) (weft_fail(WEFT_ERR_CONFIG, __VA_ARGS__), WEFT_ERR_CONFIG)

/* An array of a descriptor. Each element starts with its name, and the last has none. */
struct array {
    const char *what;
    const void *elements;
    size_t their_size, our_size;
};

static int copy_struct(const char *what, void *ours, size_t our_size, const void *theirs,
                       size_t their_size)
{
    if (their_size < sizeof(void *) || their_size > MAX_ELEMENT_SIZE)
        return flaw("its %s has a size of %zu; set it to the struct's sizeof", what, their_size);
    if (!copy_sized(ours, our_size, theirs, their_size))
        return flaw("its %s uses fields that Weft %s does not know; upgrade Weft", what,
                    weft_version());
    return WEFT_OK;
}

static const char *name_at(const void *elements, size_t size, unsigned index)
{
    const char *name;

    memcpy(&name, (const char *)elements + index * size, sizeof(name));
    return name;
}

/* `copy` points at the pointer to set. */
static int copy_array(struct arena *arena, struct array array, void *copy, unsigned *count)
{
    *count = 0;
    if (array.elements && (array.their_size < sizeof(void *) || array.their_size % sizeof(void *)))
        return flaw("its %s has a size of %zu; use the WEFT_MODULE and WEFT_PROTOCOL macros",
                    array.what, array.their_size);
    while (array.elements && name_at(array.elements, array.their_size, *count))
        if (++*count > MAX_ELEMENTS)
            return flaw("its %s list does not end; close it with a zeroed entry", array.what);

    char *ours = arena_zeroed(arena, (*count + 1) * array.our_size);
    int status = ours ? WEFT_OK : WEFT_ERR_NO_MEMORY;
    for (unsigned i = 0; i < *count && status == WEFT_OK; i++)
        status = copy_struct(array.what, ours + i * array.our_size, array.our_size,
                             (const char *)array.elements + i * array.their_size, array.their_size);
    memcpy(copy, &ours, sizeof(ours));
    return status;
}

#define COPY_ARRAY(arena, what, from, their_size, to, count)                                       \
    copy_array(arena, (struct array){what, from, their_size, sizeof(*(to))}, (void *)&(to), count)

static int check_names(const char *what, const void *elements, size_t size)
{
    const char *name;

    for (unsigned i = 0; (name = name_at(elements, size, i)); i++) {
        if (!is_name(name))
            return flaw("the %s name \"%.40s\" is not " NAME_RULE, what, name);
        for (unsigned j = 0; j < i; j++)
            if (strcmp(name, name_at(elements, size, j)) == 0)
                return flaw("it has two %ss named %s", what, name);
    }
    return WEFT_OK;
}

static int check_option(const struct weft_option *option)
{
    uint64_t number;

    if ((unsigned)option->type > WEFT_OPTION_CHOICE)
        return flaw("option %s has the unknown type %d", option->name, option->type);
    if (option->type == WEFT_OPTION_CHOICE && !option->choices)
        return flaw("option %s has no choices", option->name);
    if (value_parse(option, option->default_text ? option->default_text : "", &number) != WEFT_OK)
        return flaw("option %s has a bad default: %s", option->name, weft_last_error());
    return WEFT_OK;
}

static int check_field(const struct weft_packet_type *type, const struct weft_field *field)
{
    if (field->size != 4 && field->size != 8)
        return flaw("field %s has %u bytes, not 4 or 8", field->name, field->size);
    if (field->offset < BASE_HEADER_SIZE || field->offset + field->size > type->header_size)
        return flaw("field %s lies outside bytes %d to %u of the header", field->name,
                    BASE_HEADER_SIZE, type->header_size);
    if (field->role > WEFT_FIELD_CONNID)
        return flaw("field %s has the unknown role %u", field->name, field->role);
    for (const struct weft_field *other = type->fields; other < field; other++) {
        if (other->offset < field->offset + field->size &&
            field->offset < other->offset + other->size)
            return flaw("fields %s and %s overlap", other->name, field->name);
        if (other->role == field->role && field->role != WEFT_FIELD_OWN)
            return flaw("fields %s and %s have the same role", other->name, field->name);
    }
    return WEFT_OK;
}

static int check_roles(const struct weft_packet_type *type, const unsigned *fields_with)
{
    unsigned class = type->packet_class;

    if (fields_with[WEFT_FIELD_OWN] > WEFT_MAX_OWN)
        return flaw("it has more than %d fields of its own", WEFT_MAX_OWN);
    if (class == WEFT_PACKET_REPLY && !fields_with[WEFT_FIELD_RECEIVER_OP])
        return flaw("its class needs a WEFT_FIELD_RECEIVER_OP");
    if ((class == WEFT_PACKET_MESSAGE || class == WEFT_PACKET_ATOMIC) &&
        !fields_with[WEFT_FIELD_MSG_ID])
        return flaw("its class needs a WEFT_FIELD_MSG_ID");
    if (class >= WEFT_PACKET_WRITE && !fields_with[WEFT_FIELD_REMOTE_COUNT])
        return flaw("its class needs a WEFT_FIELD_REMOTE_COUNT");
    if (!type->receive && (class != WEFT_PACKET_MESSAGE || fields_with[WEFT_FIELD_LENGTH]))
        return flaw("it has no receive()");
    return WEFT_OK;
}

static int check_type(const struct weft_packet_type *type)
{
    unsigned fields_with[WIRE_ROLES] = {0};

    if (type->number == TYPE_HANDSHAKE || type->number == TYPE_RECEIPT ||
        type->number >= FIRST_ASSIGNED_TYPE)
        return flaw("packet type %u is already taken by the core; use 0 to be assigned one",
                    type->number);
    if (type->packet_class > WEFT_PACKET_ATOMIC)
        return flaw("it has the unknown class %u", type->packet_class);
    if (type->header_size < BASE_HEADER_SIZE || type->header_size > MAX_PACKET_HEADERS)
        return flaw("its header has %u bytes, not %d to %d", type->header_size, BASE_HEADER_SIZE,
                    MAX_PACKET_HEADERS);
    for (unsigned i = 0; i < WEFT_MAX_FIELDS && type->fields[i].name; i++) {
        if (check_field(type, &type->fields[i]) != WEFT_OK)
            return WEFT_ERR_CONFIG;
        fields_with[type->fields[i].role]++;
    }
    return check_roles(type, fields_with);
}

/* The module's first type with this fixed number, or NULL. */
static const struct weft_packet_type *numbered(const struct config_module *module, uint8_t number)
{
    for (unsigned i = 0; number && i < module->type_count; i++)
        if (module->types[i].number == number)
            return &module->types[i];
    return NULL;
}

static int check_route(const struct config_module *module, const struct weft_route *route)
{
    if (strcmp(route->name, "none") == 0)
        return flaw("that name means no fallback; choose another");
    if (route->kind > WEFT_ATOMIC)
        return flaw("it has the unknown kind %u", route->kind);
    if (!route->start)
        return flaw("it has no start()");
    if (route->largest && route->smallest > route->largest)
        return flaw("its smallest size is above its largest");
    for (unsigned i = 0; i < 2; i++) {
        const struct weft_packet_type *type = numbered(module, route->plain_types[i]);

        if (route->plain_types[i] && (!type || type->packet_class != WEFT_PACKET_MESSAGE))
            return flaw("its plain type %u is not a message of this module", route->plain_types[i]);
    }
    return WEFT_OK;
}

static int check_protocol(const struct config_module *module)
{
    for (const struct weft_packet_type *type = module->types; type->name; type++) {
        const struct weft_packet_type *first = numbered(module, type->number);

        if (check_type(type) != WEFT_OK)
            return flaw("packet %s: %s", type->name, weft_last_error());
        if (first && first != type)
            return flaw("packet %s: packet type %u is already taken by its %s", type->name,
                        type->number, first->name);
    }
    for (const struct weft_route *route = module->routes; route->name; route++)
        if (check_route(module, route) != WEFT_OK)
            return flaw("route %s: %s", route->name, weft_last_error());
    for (const struct weft_feature *feature = module->features; feature->name; feature++)
        if (feature->bit >= 64)
            return flaw("feature %s: bit %u is not in word 0", feature->name, feature->bit);
    return check_names("route", module->routes, sizeof(*module->routes));
}

static int copy_protocol(struct arena *arena, struct module_file *file)
{
    struct config_module *module = &file->module;
    struct weft_protocol theirs;
    int status = copy_struct("weft_protocol", &theirs, sizeof(theirs), module->info.protocol,
                             module->info.protocol->size);

    if (status == WEFT_OK)
        status = COPY_ARRAY(arena, "weft_packet_type", theirs.types, theirs.type_size,
                            module->types, &module->type_count);
    if (status == WEFT_OK)
        status = COPY_ARRAY(arena, "weft_route", theirs.routes, theirs.route_size, module->routes,
                            &module->route_count);
    if (status == WEFT_OK)
        status = COPY_ARRAY(arena, "weft_feature", theirs.features, theirs.feature_size,
                            module->features, &module->feature_count);
    if (status != WEFT_OK)
        return status;
    for (unsigned i = 0; i < module->type_count; i++)
        module->unnumbered_count += !module->types[i].number;
    file->protocol =
        (struct weft_protocol)WEFT_PROTOCOL(.types = module->types, .routes = module->routes,
                                            .features = module->features);
    module->info.protocol = &file->protocol;
    return check_protocol(module);
}

static const char *missing_function(const struct weft_hardware *hardware)
{
    const struct {
        const char *name;
        bool missing;
    } functions[] = {
        {"open_port", !hardware->open_port},
        {"close_port", !hardware->close_port},
        {"poll", !hardware->poll},
        {"connect", !hardware->connect},
        {"close_link", !hardware->close_link},
        {"reserve", !hardware->reserve},
        {"commit", !hardware->commit},
        {"transfer",
         !hardware->transfer && hardware->capabilities & (WEFT_HW_READ | WEFT_HW_WRITE)},
        {"register_memory", !hardware->register_memory && hardware->deregister_memory},
        {"deregister_memory", hardware->register_memory && !hardware->deregister_memory},
        {"atomic", !hardware->atomic && hardware->capabilities & WEFT_HW_ATOMIC},
        {"release", hardware->retain && !hardware->release},
    };

    for (size_t i = 0; i < sizeof(functions) / sizeof(*functions); i++)
        if (functions[i].missing)
            return functions[i].name;
    return NULL;
}

static int copy_hardware(struct config_module *module)
{
    struct weft_hardware *hardware = &module->hardware;
    int status = copy_struct("weft_hardware", hardware, sizeof(*hardware), module->info.hardware,
                             module->info.hardware->size);

    if (status != WEFT_OK)
        return status;
    hardware->size = sizeof(*hardware);
    module->info.hardware = hardware;
    if (missing_function(hardware))
        return flaw("its hardware has no %s()", missing_function(hardware));
    if (hardware->mtu < WEFT_MIN_MTU)
        return flaw("its MTU of %u is below %d", hardware->mtu, WEFT_MIN_MTU);
    return WEFT_OK;
}

static int copy_filter(struct config_module *module)
{
    struct weft_filter *filter = &module->filter;
    int status = copy_struct("weft_filter", filter, sizeof(*filter), module->info.filter,
                             module->info.filter->size);

    if (status != WEFT_OK)
        return status;
    filter->size = sizeof(*filter);
    module->info.filter = filter;
    if (filter->flags & ~(uint32_t)(WEFT_FILTER_LOCAL | WEFT_FILTER_EVERY_BYTE | WEFT_FILTER_HOLDS))
        return flaw("its filter has flags that Weft %s does not know", weft_version());
    if (filter->overhead > WEFT_MAX_FILTER_OVERHEAD ||
        filter->link_state_size > WEFT_MAX_FILTER_STATE)
        return flaw("a filter has at most %d bytes of overhead, and %d of state for each link",
                    WEFT_MAX_FILTER_OVERHEAD, WEFT_MAX_FILTER_STATE);
    if (filter->overhead && (filter->flags & WEFT_FILTER_LOCAL))
        return flaw("a local filter changes no bytes, so it can have no overhead");
    if (filter->transfer && !(filter->flags & WEFT_FILTER_HOLDS))
        return flaw("its filter has transfer(), which needs WEFT_FILTER_HOLDS");
    return WEFT_OK;
}

static int copy_options(struct arena *arena, struct weft_module_info *info)
{
    struct weft_option *options = NULL;
    unsigned count;
    int status =
        COPY_ARRAY(arena, "weft_option", info->options, info->option_size, options, &count);

    info->options = options;
    info->option_size = sizeof(*options);
    for (unsigned i = 0; status == WEFT_OK && i < count; i++)
        status = check_option(&options[i]);
    return status == WEFT_OK ? check_names("option", options, sizeof(*options)) : status;
}

static int copy_services(struct arena *arena, struct config_module *module)
{
    struct weft_module_info *info = &module->info;
    int status = COPY_ARRAY(arena, "weft_service", info->services, info->service_size,
                            module->services, &module->service_count);

    info->services = module->services;
    info->service_size = sizeof(*module->services);
    if (status != WEFT_OK)
        return status;
    for (const struct weft_service *service = module->services; service->name; service++)
        if (!service->functions || strlen(service->name) >= WEFT_MAX_NAME)
            return flaw("service %.40s needs functions and a name of up to %d characters",
                        service->name, WEFT_MAX_NAME - 1);
    return WEFT_OK;
}

int descriptor_copy(struct arena *arena, struct module_file *file,
                    const struct weft_module_info *info)
{
    struct weft_module_info *ours = &file->module.info;

    if (!info)
        return flaw("its entry point returns no descriptor");
    if (info->abi != WEFT_MODULE_ABI)
        return flaw("it was built for module ABI %u, but Weft %s has ABI %d; rebuild it", info->abi,
                    weft_version(), WEFT_MODULE_ABI);

    int status = copy_struct("weft_module_info", ours, sizeof(*ours), info, info->size);
    if (status != WEFT_OK)
        return status;
    ours->size = sizeof(*ours);
    file->module.origin = info;
    if (!ours->name || strcmp(ours->name, file->name) != 0)
        return flaw("it calls itself \"%.40s\"; the file must have the module's name",
                    ours->name ? ours->name : "");
    if (!!ours->protocol + !!ours->hardware + !!ours->filter != 1)
        return flaw("it must set exactly one of `protocol` and `hardware`, or `filter` alone");
    status = copy_options(arena, ours);
    if (status == WEFT_OK)
        status = copy_services(arena, &file->module);
    if (status != WEFT_OK)
        return status;
    if (ours->filter)
        return copy_filter(&file->module);
    return ours->protocol ? copy_protocol(arena, file) : copy_hardware(&file->module);
}

int descriptors_agree(const struct config_module *earlier, const struct config_module *later)
{
    for (const struct weft_packet_type *type = later->types; type->name; type++)
        if (numbered(earlier, type->number))
            return flaw("packet %s: packet type %u is already taken by %s (%s); list only one of "
                        "them, or use 0 to be assigned a number",
                        type->name, type->number, earlier->info.name, earlier->path);
    for (const struct weft_route *route = later->routes; route->name; route++)
        for (const struct weft_route *other = earlier->routes; other->name; other++)
            if (strcmp(route->name, other->name) == 0)
                return flaw("the route name %s is already taken by %s (%s); list only one of them",
                            route->name, earlier->info.name, earlier->path);
    return WEFT_OK;
}
