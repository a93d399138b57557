#!/bin/sh
# The soak over TCP between two hosts, whose three cables fall silent in turn.
set -eu
# shellcheck source=tests/support/netns.sh
. "${top_srcdir:?}/tests/support/netns.sh"
netns_isolate "$0" "$@"

netns_pair a b
netns_wire a 10.77.1.1/24 b 10.77.1.2/24 eth1
netns_wire a 10.77.2.1/24 b 10.77.2.2/24 eth2

silence_cables() {
    for cable in eth1 eth0 eth2; do
        [ -e "$NETNS_DIR/running" ] || return 0
        sleep 0.3
        netns_drop a "iifname $cable"
        sleep 0.6
        netns_heal a
    done
}

export SOAK_SECONDS="${SOAK_SECONDS:-2}"
touch "$NETNS_DIR/running"
while [ -e "$NETNS_DIR/running" ] && kill -0 $$; do silence_cables; done &
trap 'rm "$NETNS_DIR/running"; wait' EXIT
WEFT_SET=hw_tcp.interface=eth0,eth1,eth2 SOAK_HARDWARE=hw_tcp \
    SOAK_HOSTS="$NETNS_DIR/a $NETNS_DIR/b" "$top_srcdir/tests/soak/soak.sh"
