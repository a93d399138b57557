/* Rails: one for each interface, with sockets that keep to it. */
#include "tcp.h"

/* The core calls again, and meanwhile has other interfaces to try. */
#define CONNECT_TIMEOUT_NS (500 * MILLISECOND)
/* One is usual where cables run from host to host. */
#define SUSPICIOUS_MISSES 2
#define ARP_REMEDY                                                                                 \
    "set the sysctls net.ipv4.conf.all.arp_ignore=1 and net.ipv4.conf.all.arp_announce=2"

enum nearness {
    NOWHERE,
    ROUTED,
    SAME_SUBNET
};

static bool is_usable(const struct interface *interface, const char *choice)
{
    return !interface->loopback && interface_chosen(interface, choice) &&
           (strcasecmp(choice, "auto") != 0 || !interface_doubtful(interface));
}

/* An interface is one wire, however many addresses it has. */
static bool is_rail(const struct interfaces *interfaces, const struct interface *interface,
                    const char *choice)
{
    for (const struct interface *other = interfaces->all; other < interface; other++)
        if (strcmp(other->name, interface->name) == 0 && is_usable(other, choice))
            return false;
    return is_usable(interface, choice);
}

const struct interface *rail_interface(const struct weft_module *module, uint32_t rail)
{
    const struct interfaces *interfaces = &((const struct host *)module->state)->interfaces;
    const char *choice = weft_option_text(module, "interface");

    for (size_t i = 0; i < interfaces->count; i++)
        if (is_rail(interfaces, &interfaces->all[i], choice) && rail-- == 0)
            return &interfaces->all[i];
    return NULL;
}

static bool shares_subnet(const struct interfaces *interfaces, const struct interface *interface)
{
    for (const struct interface *other = interfaces->all;
         other < interfaces->all + interfaces->count; other++)
        if (strcmp(other->name, interface->name) != 0 &&
            ip_shares_prefix(&other->ip, &interface->ip, other->prefix_bits))
            return true;
    return false;
}

void rail_open(struct weft_device *device)
{
    struct host *host = device->module->state;

    host->rail = rail_interface(device->first->module, device->rail);
    host->keeps_to_interface = shares_subnet(&host->interfaces, host->rail);
    if (host->connect_timeout_ns > CONNECT_TIMEOUT_NS)
        host->connect_timeout_ns = CONNECT_TIMEOUT_NS;
    snprintf(device->name, sizeof(device->name), "%s", host->rail->name);
}

/* Routes go by the destination, so within one subnet they all lead over the same wire. */
bool rail_confine(const struct host *host, int fd)
{
    return !host->keeps_to_interface ||
           setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, host->rail->name, IF_NAMESIZE) == 0;
}

bool rail_bind(const struct host *host, int fd)
{
    union socket_address address;

    if (!host->rail)
        return true;
    /* Otherwise each call would use up a port for itself. */
    (void)setsockopt(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &(int){1}, sizeof(int));

    socklen_t length = ip_to_socket(&host->rail->ip, 0, &address);
    return bind(fd, &address.any, length) == 0;
}

uint32_t rail_nearness(const struct weft_device *device, const uint8_t *bytes, uint32_t length)
{
    const struct host *host = device->module->state;
    const struct interface *rail = host->rail;
    struct locator far;

    if (!locator_decode(bytes, length, &far) || far.count != 1 ||
        far.candidates->length != rail->ip.length || ip_is_local(far.candidates, &host->interfaces))
        return NOWHERE;
    return ip_shares_prefix(far.candidates, &rail->ip, rail->prefix_bits) ? SAME_SUBNET : ROUTED;
}

/* The kernel takes the higher of an interface's setting and that for all. */
static bool answers_for_others(const struct interface *interface)
{
    const char *const scopes[] = {"all", interface->name};
    int setting = '0';

    for (size_t i = 0; i < 2 && setting == '0'; i++) {
        char path[64 + IF_NAMESIZE];

        snprintf(path, sizeof(path), "/proc/sys/net/ipv4/conf/%s/arp_ignore", scopes[i]);
        FILE *file = fopen(path, "re");
        setting = file ? fgetc(file) : EOF;
        if (file)
            fclose(file);
    }
    return interface->ip.length == 4 && setting == '0';
}

void rail_note_miss(struct tcp_port *port)
{
    const struct host *host = port->host;

    if (host->keeps_to_interface && ++port->misses == SUSPICIOUS_MISSES &&
        answers_for_others(host->rail))
        weft_log(port->core->device->module, WEFT_LOG_NOTICE,
                 "calls from %s, which shares its subnet with another interface, go unanswered. If "
                 "its rail stays down, " ARP_REMEDY " on every host",
                 host->rail->name);
}

void rails_inspect(struct weft_module *self, weft_report_fn *report, void *arg)
{
    const struct host *host = self->state;
    const struct interface *rail;
    const char *remedy = NULL;
    char names[WEFT_MAX_RAILS * (IF_NAMESIZE + 2)], *end = names;
    uint32_t count = 0;

    for (; count < WEFT_MAX_RAILS && (rail = rail_interface(self, count)); count++) {
        end += sprintf(end, "%s%s", count ? ", " : "", rail->name);
        if (shares_subnet(&host->interfaces, rail) && answers_for_others(rail))
            remedy = "some share a subnet, so peers may send to the wrong one: " ARP_REMEDY;
    }
    if (count > 1)
        report(arg, "rails", names, remedy);
}
