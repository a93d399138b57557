/* Hardware that only has a descriptor, built under two names. hw_toy_reader can also read. */
#include <string.h>
#include <weft/hardware.h>

static const char *check_label(const char *text)
{
    return strchr(text, '!') ? "a label without \"!\"" : NULL;
}

static const struct weft_option options[] = {
    {"label", WEFT_OPTION_TEXT, "plain", "What start() logs", .check = check_label},
    {"lines", WEFT_OPTION_NUMBER, "0", "How often it does so", .max = 10000},
    {"present", WEFT_OPTION_BOOL, "yes", "Whether there is a device"},
    {"buffer", WEFT_OPTION_SIZE, "4K", "A size"},
    {"delay", WEFT_OPTION_TIME, "1ms", "A time"},
    {"colour", WEFT_OPTION_CHOICE, "red", "A choice", .choices = "red|green|blue"},
    {0},
};

static int start(struct weft_module *self)
{
    for (uint64_t i = 0; i < weft_option_number(self, "lines"); i++)
        weft_log(self, WEFT_LOG_NOTICE, "label %s", weft_option_text(self, "label"));
    weft_log(self, WEFT_LOG_INFO, "started");
    return WEFT_OK;
}

static int open_device(struct weft_device *device)
{
    return weft_option_number(device->module, "present")
               ? WEFT_OK
               : weft_fail(WEFT_ERR_NO_DEVICE, "the toy is unplugged");
}

static void inspect(struct weft_module *self, weft_report_fn *report, void *arg)
{
    report(arg, "label", weft_option_text(self, "label"), "paint it");
}

static int use_port(struct weft_port *port)
{
    return WEFT_OK;
}

static void close_port(struct weft_port *port)
{
}

static int connect_link(struct weft_link *link)
{
    return weft_fail(WEFT_ERR_UNREACHABLE, "a toy reaches nobody");
}

static void close_link(struct weft_link *link)
{
}

static void *reserve(struct weft_link *link, size_t length)
{
    return NULL;
}

static int commit(struct weft_link *link, size_t length, struct weft_op *ticket)
{
    return WEFT_DONE;
}

static int transfer(struct weft_link *link, const struct weft_transfer *what,
                    struct weft_op *ticket)
{
    return WEFT_ERR_AGAIN;
}

#ifndef TOY_NAME
#define TOY_NAME "hw_toy"
#define TOY_CAPABILITIES 0
#endif

static const struct weft_hardware hardware = {
    .size = sizeof(hardware),
    .capabilities = TOY_CAPABILITIES,
    .mtu = 4096 + 192, /* so that one packet carries 4K */
    .open_device = open_device,
    .inspect = inspect,
    .open_port = use_port,
    .close_port = close_port,
    .poll = use_port,
    .connect = connect_link,
    .close_link = close_link,
    .reserve = reserve,
    .commit = commit,
    .transfer = transfer,
};

WEFT_MODULE(.name = TOY_NAME, .options = options, .start = start, .hardware = &hardware)
