/* Routes that would not work together are refused before anything starts. */
#include "toys.h"

SUITE(routes);

TEST(routes, defaults_come_from_the_descriptor)
{
    struct weft_config *config = toy_open("weft.protocols = proto_toy, proto_spare", NULL);

    require_setting(config, "route.pull.enabled", "yes");
    require_setting(config, "route.pull.min_size", "64K");
    require_setting(config, "route.pull.max_size", "unlimited");
    require_setting(config, "route.pull.fallback", "spare, big");
    require_setting(config, "route.big.fallback", "none");
    /* The second element of an array with larger elements than ours. */
    require_setting(config, "route.reserve.priority", "3");
    weft_config_close(config);
}

TEST(routes, fallbacks_must_end_and_keep_their_kind)
{
    require_refused("\nroute.big.fallback = big", 2, "big -> big");
    require_refused("\nroute.big.fallback = small, pull", 2, "big -> pull -> big");
    require_refused("\nroute.big.hw_toy_reader.fallback = pull", 2, "cycle on hw_toy_reader");
    require_refused("route.big.fallback = put", 1, "cannot fall back to put, for writes");
    require_refused("route.pull.fallback = big, none", 1, "must stand alone");
    require_refused("route.pull.fallback = big big big big big big big big big", 1, "more than 8");
    require_reads("route.small.fallback = pull, big", "route.small.fallback", "pull, big");
    require_reads("route.pull.fallback =", "route.pull.fallback", "none");
}

TEST(routes, every_size_needs_a_route)
{
    require_reads("route.big.min_size = 4097", "route.big.min_size", "4097");
    require_refused("\nroute.big.min_size = 4098", 2, "messages of size 4097 to 4097 on hw_toy;");
    require_refused("route.big.enabled = no", 1,
                    "4097 to unlimited on hw_toy; change route.big.en");
    require_refused("route.small.enabled = no\nroute.big.min_size = 1", 2, "size 0 to 0");
    require_refused("route.put.max_size = 1G", 1, "writes of size 1073741825 to unlimited");
    require_refused("route.add.max_size = 255", 1, "atomics of size 256 to 256");
    require_refused("route.pull.min_size = 2M\nroute.pull.max_size = 1M", 1, "above its max_size");
    require_reads("route.put.enabled = no", "route.put.enabled", "no");
}

TEST(routes, a_route_counts_only_on_hardware_that_can_run_it)
{
    require_reads("route.big.hw_toy_reader.max_size = 65535", "route.big.hw_toy_reader.max_size",
                  "65535");
    require_refused("route.big.hw_toy_reader.max_size = 65534", 1, "65535 to 65535 on hw_toy_r");
    require_refused("route.big.hw_toy.max_size = 65535", 1, "64K to unlimited on hw_toy;");
}
