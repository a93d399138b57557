/* A sound module, unless SPARE_FLAW names one way to break its descriptor. */
#include <stdlib.h>
#include <string.h>
#include <weft/protocol.h>

static int start_route(struct weft_module *self, struct weft_op *op)
{
    return weft_fail(WEFT_ERR_UNSUPPORTED, "a spare carries nothing");
}

static int start_badly(struct weft_module *self)
{
    return weft_fail(WEFT_ERR_SYSTEM, "the spare is flat");
}

/* The routes are laid out as by a later Weft, with one more field. */
static struct descriptor {
    struct weft_module_info info;
    struct weft_protocol protocol;
    struct weft_hardware hardware;
    struct weft_option options[2];
    struct weft_packet_type types[3];
    struct {
        struct weft_route route;
        uint64_t later;
    } routes[3];
} spare;

static const struct descriptor sound = {
    .info = {sizeof(struct weft_module_info), WEFT_MODULE_ABI, sizeof(struct weft_option),
             .name = "proto_spare", .options = spare.options, .protocol = &spare.protocol},
    .protocol = {sizeof(struct weft_protocol), sizeof(struct weft_packet_type),
                 sizeof(spare.routes[0]), .types = spare.types, .routes = &spare.routes[0].route},
    .hardware = {sizeof(struct weft_hardware)},
    .options = {{"tread", WEFT_OPTION_NUMBER, "8"}},
    .types = {{"SPARE", 0, 32, WEFT_PACKET_MESSAGE,
               .fields = {{"msg_id", 4, 4, WEFT_FIELD_MSG_ID}, {"own", 8, 4}}}},
    .routes = {{{"spare", .start = start_route}},
               {{"reserve", .priority = 3, .start = start_route}}},
};

static bool flaw(const char *name)
{
    const char *wanted = getenv("SPARE_FLAW");

    return wanted && strcmp(wanted, name) == 0;
}

static void break_module(struct weft_module_info *info)
{
    if (flaw("abi"))
        info->abi++;
    if (flaw("no-size"))
        info->size = 0;
    if (flaw("name"))
        info->name = "proto_other";
    if (flaw("both") || flaw("hardware"))
        info->hardware = &spare.hardware;
    if (flaw("hardware"))
        info->protocol = NULL;
    if (flaw("default"))
        spare.options[0].default_text = "deep";
    if (flaw("start"))
        info->start = start_badly;
}

static void break_type(struct weft_packet_type *type)
{
    if (flaw("taken"))
        type->number = 70;
    if (flaw("handshake"))
        type->number = 9;
    if (flaw("private"))
        type->number = 240;
    if (flaw("twice")) {
        type->number = 100;
        type[1] = *type;
    }
    if (flaw("outside"))
        type->fields[1].offset = 30;
    if (flaw("width"))
        type->fields[1].size = 2;
    if (flaw("overlap"))
        type->fields[1].offset = 6;
    if (flaw("role"))
        type->packet_class = WEFT_PACKET_REPLY;
    if (flaw("receive"))
        type->fields[1].role = WEFT_FIELD_LENGTH;
    for (uint8_t i = 2; flaw("own") && i < 2 + WEFT_MAX_OWN; i++)
        type->fields[i] = (struct weft_field){"more", 4 + 4 * i, 4};
}

static void break_route(struct weft_route *route)
{
    if (flaw("route-taken"))
        route->name = "big";
    if (flaw("route-twice"))
        route->name = "reserve";
    if (flaw("route-name"))
        route->name = "a.b";
    if (flaw("route-start"))
        route->start = NULL;
    if (flaw("route-kind"))
        route->fallback = "put";
    if (flaw("later"))
        spare.routes[0].later = 1;
}

const struct weft_module_info *weft_module_entry(void)
{
    spare = sound;
    break_module(&spare.info);
    break_type(&spare.types[0]);
    break_route(&spare.routes[0].route);
    return flaw("null") ? NULL : &spare.info;
}
