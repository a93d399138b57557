#!/bin/sh
# libfabric's own fi_pingpong, on the installed provider.
set -eu
# Its server listens on every address, so it gets a network of its own.
# shellcheck source=tests/support/netns.sh
. "${top_srcdir:?}/tests/support/netns.sh"
netns_isolate "$0" "$@"
# shellcheck source=tests/provider/lib.sh
. "$top_srcdir/tests/provider/lib.sh"
need jq ss fi_info fi_pingpong
use_staged_install
FI_PROVIDER_PATH=$LD_LIBRARY_PATH/libfabric

expect_status 0 "$sanitized" fi_info -p weft
[ "$(grep -c 'provider:' out)" = 1 ] || fail "not one entry: $(cat out)"
expect_text out FI_EP_RDM

pingpong() {
    FI_PROVIDER=weft timeout $patience "$sanitized" fi_pingpong -p weft -e rdm -c -I 4 "$@"
}

for mode in msg tagged; do
    configure ''
    pingpong -m $mode >server 2>&1 &
    server=$!
    until ss -Hltn 'sport = 47592' | grep -q .; do
        kill -0 $server || fail "the server ended: $(cat server)"
        sleep 0.1
    done
    expect_status 0 pingpong -m $mode 127.0.0.1
    wait $server || fail "the server failed: $(cat server)"
    expect_carried 2 4194304
done
