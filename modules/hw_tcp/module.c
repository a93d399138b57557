/* The descriptor, the options, and what `weft info` says. */
#include "tcp.h"

#include <ctype.h>

#define DEFAULT_MTU (65 * 1024)
#define ROOM_BESIDE_SHM (MAX_ROOM - 2)
#define ROOM_BESIDE_ALL 16 /* shared memory, EFA and verbs */
#define HOUR (3600 * SECOND)

static bool parse_port(const char **text, uint16_t *port)
{
    char *end;

    *text += strspn(*text, " ");
    if (!isdigit((unsigned char)**text))
        return false;
    unsigned long number = strtoul(*text, &end, 10);
    *port = (uint16_t)number;
    *text = end + strspn(end, " ");
    return number >= 1 && number <= UINT16_MAX;
}

static bool parse_ports(const char *text, uint16_t *first, uint16_t *last)
{
    *first = *last = 0;
    if (strcasecmp(text, "any") == 0)
        return true;
    if (!parse_port(&text, first))
        return false;
    *last = *first;
    if (*text == '-') {
        text++;
        if (!parse_port(&text, last))
            return false;
    }
    return *text == '\0' && *first <= *last;
}

static const char *check_ports(const char *text)
{
    uint16_t first;
    uint16_t last;
    return parse_ports(text, &first, &last) ? NULL : "any, a port, or a range such as 7000-7099";
}

static const struct weft_option options[] = {
    {"interface", WEFT_OPTION_TEXT, "auto",
     "Where peers reach this host: auto, or a list of interface names, addresses and subnets",
     .check = interfaces_check_choice},
    {"ports", WEFT_OPTION_TEXT, "any", "The ports to listen on, one for each endpoint: 7000-7099",
     .check = check_ports},
    {"mtu", WEFT_OPTION_SIZE, "65K", "The largest packet to send", WEFT_MIN_MTU, MAX_MTU},
    {"tls", WEFT_OPTION_BOOL, "no", "Encrypt all traffic, and talk only to peers that do too"},
    {"hold_bursts", WEFT_OPTION_BOOL, "no",
     "Hold all but the first send of a burst until the next progress call, to save system calls"},
    {"batch_size", WEFT_OPTION_SIZE, "256K",
     "The most bytes to hold back for one system call, where holding is allowed", 0, 16 << 20},
    {"send_buffer", WEFT_OPTION_SIZE, "0", "Each socket's send buffer; 0 lets the kernel adapt it",
     0, 1 << 30},
    {"receive_buffer", WEFT_OPTION_SIZE, "0",
     "Each socket's receive buffer; 0 lets the kernel adapt it", 0, 1 << 30},
    {"connect_timeout", WEFT_OPTION_TIME, "10s", "How long an address may leave a call unanswered",
     MILLISECOND, HOUR},
    {"greeting_timeout", WEFT_OPTION_TIME, "unlimited",
     "How long a caller may take to prove that it holds this endpoint's address", MILLISECOND},
    {"timeout", WEFT_OPTION_TIME, "30s",
     "How long a peer's host may be silent before the peer is lost; a paused process never is",
     SECOND},
    {0},
};

static int start(struct weft_module *self)
{
    struct host *host = self->state = malloc(sizeof(*host));

    if (!host)
        return weft_fail(WEFT_ERR_NO_MEMORY, "out of memory");
    *host = (struct host){
        .mtu = (uint32_t)weft_option_number(self, "mtu"),
        .batch_size = (uint32_t)weft_option_number(self, "batch_size"),
        .hold_bursts = weft_option_number(self, "hold_bursts"),
        .send_buffer = (int)weft_option_number(self, "send_buffer"),
        .receive_buffer = (int)weft_option_number(self, "receive_buffer"),
        .connect_timeout_ns = weft_option_number(self, "connect_timeout"),
        .greeting_timeout_ns = weft_option_number(self, "greeting_timeout"),
        .timeout_ns = weft_option_number(self, "timeout"),
    };
    parse_ports(weft_option_text(self, "ports"), &host->first_port, &host->last_port);

    int status = weft_option_number(self, "tls") ? tls_context_open(&host->tls) : WEFT_OK;
    if (status != WEFT_OK)
        free(host);
    return status;
}

static void stop(struct weft_module *self)
{
    struct host *host = self->state;

    tls_context_close(host->tls);
    interfaces_free(&host->interfaces);
    free(host);
}

static int open_device(struct weft_device *device)
{
    struct host *host = device->module->state;
    int status = interfaces_scan(&host->interfaces);

    if (status != WEFT_OK)
        return status;
    device->mtu = host->mtu;
    if (device->first) {
        rail_open(device);
        return WEFT_OK;
    }
    while (device->rail_count < WEFT_MAX_RAILS &&
           rail_interface(device->module, device->rail_count))
        device->rail_count++;
    return locator_choose(&host->interfaces, weft_option_text(device->module, "interface"),
                          MAX_ROOM, &(struct locator){0});
}

static void report_interface(const struct locator *locator, const struct locator *surely,
                             const struct interface *interface, const char *choice,
                             weft_report_fn *report, void *arg)
{
    const char *use = "offered to peers";
    const char *remedy = NULL;
    char address[IP_TEXT_SIZE];
    char finding[160];

    if (locator_has(locator, &interface->ip)) {
        if (!locator_has(surely, &interface->ip))
            use = "offered to peers, unless EFA or verbs take its room in the address";
        if (!interface->carrier)
            remedy = "it has no carrier: connect it, or leave it out with hw_tcp.interface";
    } else if (!interface_chosen(interface, choice)) {
        use = "not chosen by hw_tcp.interface";
    } else if (ip_is_loopback(&interface->ip)) {
        use = "for peers on this host";
    } else {
        use = "left out, as an endpoint's address has no room for it";
        remedy = "if peers need it, name it first in hw_tcp.interface";
    }
    snprintf(finding, sizeof(finding), "%s/%u, %s", ip_format(&interface->ip, 0, address),
             interface->prefix_bits, use);
    report(arg, interface->name, finding, remedy);
}

/* The kernel cuts a request down to its maximum without a word. */
static void report_buffer(const char *option, int wanted, const char *sysctl,
                          weft_report_fn *report, void *arg)
{
    char text[96];
    char remedy[96];

    snprintf(text, sizeof(text), "/proc/sys/net/core/%s", sysctl);
    FILE *file = fopen(text, "re");
    if (!file)
        return;
    long most = fgets(text, sizeof(text), file) ? strtol(text, NULL, 10) : wanted;
    fclose(file);
    if (wanted <= most)
        return;
    snprintf(text, sizeof(text), "the kernel grants only %ld of %d bytes", most, wanted);
    snprintf(remedy, sizeof(remedy), "raise net.core.%s, or set hw_tcp.%s = 0", sysctl, option);
    report(arg, option, text, remedy);
}

static void inspect(struct weft_module *self, weft_report_fn *report, void *arg)
{
    const struct host *host = self->state;
    const char *choice = weft_option_text(self, "interface");
    struct locator locator, surely;
    struct rlimit limit;
    char finding[96];

    locator_choose(&host->interfaces, choice, ROOM_BESIDE_SHM, &locator);
    locator_choose(&host->interfaces, choice, ROOM_BESIDE_ALL, &surely);
    for (size_t i = 0; i < host->interfaces.count; i++)
        report_interface(&locator, &surely, &host->interfaces.all[i], choice, report, arg);
    rails_inspect(self, report, arg);
    report_buffer("send_buffer", host->send_buffer, "wmem_max", report, arg);
    report_buffer("receive_buffer", host->receive_buffer, "rmem_max", report, arg);
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        snprintf(finding, sizeof(finding), "%llu allowed, and each connected peer takes one",
                 (unsigned long long)limit.rlim_cur);
        report(arg, "descriptors", finding,
               limit.rlim_cur < 1024 ? "raise the limit with `ulimit -n`" : NULL);
    }
}

static const struct weft_hardware hardware = {
    .size = sizeof(hardware),
    .capabilities =
        WEFT_HW_READ | WEFT_HW_WRITE | WEFT_HW_UNSOLICITED_WRITE | WEFT_HW_REPORTS_DEATH,
    .mtu = DEFAULT_MTU,
    .open_device = open_device,
    .inspect = inspect,
    .open_port = port_open,
    .close_port = port_close,
    .poll = port_poll,
    .service = port_service,
    .arm = port_arm,
    .flush = port_flush,
    .connect = link_connect,
    .close_link = link_close,
    .reserve = link_reserve,
    .commit = link_commit,
    .send_gather = link_send_gather,
    .transfer = link_transfer,
    .nearness = rail_nearness,
};

WEFT_MODULE(.name = "hw_tcp", .help = "Any network, through TCP", .wire_version = 1,
            .options = options, .start = start, .stop = stop, .hardware = &hardware)
