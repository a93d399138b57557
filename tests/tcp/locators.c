/* Which addresses a host offers and tries, on made-up hosts. Nothing here touches the network. */
#include "../../modules/hw_tcp/locator.h"
#include "../suite/suite.h"

#include <arpa/inet.h>

SUITE(locators);

/* From "name address bits name address bits ...". */
static struct interfaces host(const char *text)
{
    struct interfaces host = {.all = test_alloc(16 * sizeof(struct interface))};
    char *rest = strcpy(test_alloc(strlen(text) + 1), text); // NOLINT(*strcpy): sized to fit

    while (rest) {
        struct interface *interface = &host.all[host.count++];
        snprintf(interface->name, sizeof(interface->name), "%s", strsep(&rest, " "));
        const char *address = strsep(&rest, " ");
        bool v6 = strchr(address, ':');
        interface->ip.length = v6 ? 16 : 4;
        require(inet_pton(v6 ? AF_INET6 : AF_INET, address, interface->ip.bytes) == 1);
        interface->carrier = true;
        interface->prefix_bits = (unsigned)strtoul(strsep(&rest, " "), NULL, 10);
    }
    return host;
}

static uint32_t room = 24;

static void require_plan(const char *peer, const char *choice, const char *here, const char *wanted)
{
    struct interfaces theirs = host(peer), ours = host(here);
    struct locator offered, plan;
    struct weft_port port;
    char tried[256] = "", text[IP_TEXT_SIZE];

    require_ok(locator_choose(&theirs, choice, room, &offered));
    offered.port = 7001;
    locator_encode(&offered, &port);
    require(port.locator_length + (port.annex_length ? 2 + port.annex_length : 0) <= room);
    require(locator_decode(port.locator, port.locator_length, &plan));
    require(!port.annex_length || locator_decode_annex(port.annex, port.annex_length, &plan));
    require_eq(plan.port, 7001);
    locator_plan(&plan, &ours);
    for (unsigned i = 0; i < plan.count; i++)
        snprintf(tried + strlen(tried), sizeof(tried) - strlen(tried), "%s%s", i ? " " : "",
                 ip_format(&plan.candidates[i], 0, text));
    require(strcmp(tried, wanted) == 0, "it tries %s, not %s", tried, wanted);
}

#define LO "lo 127.0.0.1 8 lo ::1 128"
#define FIRST "br0 172.17.0.1 16 eth0 10.0.0.1 24 ib0 10.9.0.1 20 " LO

TEST(locators, a_peer_on_this_host_is_reached_through_loopback_alone)
{
    require_plan(FIRST, "auto", FIRST, "127.0.0.1");
    require_plan(LO, "auto", LO, "127.0.0.1");
    require_plan(FIRST, "lo", FIRST, "127.0.0.1");
}

TEST(locators, neighbours_come_first_and_our_own_addresses_last)
{
    require_plan(FIRST, "auto", "br0 172.17.0.1 16 ib0 10.9.15.7 20 " LO,
                 "10.9.0.1 10.0.0.1 172.17.0.1");
    require_plan(FIRST, "auto", "br0 172.17.0.1 16 ib0 10.9.16.7 20 " LO,
                 "10.0.0.1 10.9.0.1 172.17.0.1");
}

TEST(locators, a_choice_keeps_its_order)
{
    require_plan(FIRST, "ib0, eth0", LO, "10.9.0.1 10.0.0.1");
    require_plan(FIRST, "10.8.0.0/15", LO, "10.9.0.1");
    require_plan(FIRST, "absent0 10.0.0.1 eth0", LO, "10.0.0.1");
}

TEST(locators, what_does_not_fit_is_left_out)
{
    require_plan("a 1.0.0.1 8 b 2.0.0.1 8 c 3.0.0.1 8 d 4.0.0.1 8 e 5.0.0.1 8 f 6.0.0.1 8", "auto",
                 LO, "1.0.0.1 2.0.0.1 3.0.0.1 4.0.0.1 5.0.0.1");
    require_plan("a 1.0.0.1 8 a fd00::1 64 b fd01::1 64", "auto", LO, "1.0.0.1 fd00::1");
    require_plan("a 1.0.0.1 8 a fd00::1 64 b fd01::1 64", "fd01::/16", LO, "fd01::1");
}

TEST(locators, the_annex_takes_what_room_there_is)
{
    room = 44;
    require_plan("a 1.0.0.1 8 b 2.0.0.1 8 c 3.0.0.1 8 d 4.0.0.1 8 e 5.0.0.1 8 f 6.0.0.1 8", "auto",
                 LO, "1.0.0.1 2.0.0.1 3.0.0.1 4.0.0.1 5.0.0.1 6.0.0.1");
    require_plan("a 1.0.0.1 8 b 2.0.0.1 8 c fd00::1 64 d fd01::1 64 e 3.0.0.1 8", "auto", LO,
                 "1.0.0.1 2.0.0.1 3.0.0.1 fd00::1");
    require_plan("a fd00::1 64 b fd01::1 64 c fd02::1 64", "auto", LO, "fd00::1 fd01::1");
}

TEST(locators, each_interface_gets_one_address_before_any_gets_two)
{
    room = 16;
    require_plan("a 1.0.0.1 8 a 1.0.0.2 8 a 1.0.0.3 8 b 2.0.0.1 8", "auto", LO,
                 "1.0.0.1 2.0.0.1 1.0.0.2");
}

TEST(locators, malformed_ones_are_refused)
{
    uint8_t bytes[48] = {0x1b, 0x59};
    struct locator locator;

    for (unsigned count = 0; count < 8; count++) {
        for (uint32_t length = 0; length <= sizeof(bytes); length++) {
            bytes[2] = (uint8_t)count;
            bool whole = (count && length == 3 + 4 * count) || length == 19 + 4 * count;
            require_eq(locator_decode(bytes, length, &locator), whole && length <= 24);
            bytes[0] = (uint8_t)count;
            locator.count = 0;
            require_eq(locator_decode_annex(bytes, length, &locator),
                       length > 4 * count && (length - 1 - 4 * count) % 16 == 0);
        }
    }
}
