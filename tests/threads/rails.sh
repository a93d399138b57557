#!/bin/sh
# The races again on a host with two interfaces, where an endpoint opens more ports as it goes.
set -eu
# shellcheck source=tests/support/netns.sh
. "${top_srcdir:?}/tests/support/netns.sh"
netns_isolate "$0" "$@"

ip link add eth0 up type veth peer name eth1
ip link set eth1 up
ip address add 10.77.0.1/24 dev eth0
ip address add 10.77.1.1/24 dev eth1
WEFT_SET='hw_tcp.interface=eth0,eth1;peer.stripe_min_size=8K' "${top_builddir:?}/tests/threads/races"
