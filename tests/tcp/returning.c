/* A libfabric program knows nothing of sessions: after a loss it just sends again. */
#include "../provider/site.h"
#include "netns.h"

SUITE(returning);

#define DROP_ALL                                                                                   \
    "add table inet t; add chain inet t c { type filter hook input priority 0; policy drop; }"

SITES_TEST(returning, sends_work_again_after_an_outage_that_lost_the_peer)
{
    shell("netns_host $a");
    move_to('a');
    configure("weft.hardware=hw_tcp;hw_tcp.timeout=1s;hw_tcp.connect_timeout=100ms;"
              "peer.reconnect_timeout=200ms;log.level=error");
    sites_open((struct plan){.transmit_flags = FI_DELIVERY_COMPLETE}, (struct plan){0});
    pass_message(a, b, 100);

    shell("netns_run $a nft '" DROP_ALL "'");
    posted(fi_tsend(a->ep, "lost", 4, NULL, a->peer, 1, a));
    expect_error(a, a, FI_ECONNABORTED);

    shell("netns_heal $a");
    pass_message(a, b, MIB);
    pass_message(b, a, 100);
}
