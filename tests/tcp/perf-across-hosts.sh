#!/bin/sh
# `weft perf --verify` on every route between two hosts, over a clean cable and a lossy one.
set -eu
# shellcheck source=tests/support/lib.sh
. "${top_srcdir:?}/tests/support/lib.sh"
# shellcheck source=tests/support/netns.sh
. "$top_srcdir/tests/support/netns.sh"
netns_isolate "$0" "$@"
cd "$NETNS_DIR"
export WEFT_SET=hw_tcp.interface=auto
netns_pair a b
mkfifo announcement
contained=

# measure OP ROUTE SIZE: a client on a drives a server on b. Each must find TCP by itself.
measure() {
    # shellcheck disable=SC2086 # $contained is a command with arguments, or nothing
    netns_exec b timeout 60 $contained "${WEFT:?}" perf --listen >announcement 2>server.err &
    server=$!
    exec 3<announcement
    read -r address <&3 || fail "the server gave no address: $(cat server.err)"
    # shellcheck disable=SC2086
    expect_status 0 netns_run a timeout 60 $contained "$WEFT" perf --connect "$address" --json \
        --verify --test stream --op "$1" --route "$2" --size "$3" --count 40
    wait $server || fail "the server of $2 failed: $(cat server.err)"
    exec 3<&-
    expect_text out '"hardware": "hw_tcp"'
    expect_text out '"verified": true'
    expect_text out "\"routes\": {\"$2\": 40}"
}

every_route() {
    measure send eager 1001
    measure send medium 100003
    for route in longcts longread runt; do measure send $route 300007; done
    measure write write_eager 1001
    for route in write_longcts write_longread write_direct; do measure write $route 300007; done
    measure write-data write_direct 300007
    measure read read_short 1001
    for route in read_longcts read_direct; do measure read $route 300007; done
    measure atomic atomic 8
}

every_route

# As in two containers, where each process is number 1.
contained="unshare --user --map-root-user --ipc --pid --fork --kill-child"
if $contained true 2>/dev/null; then
    measure send longread 300007
else
    echo "left out the containers: no right to make user namespaces" >&2
fi
contained=

# Without segmentation offload, it is single packets that get lost.
for host in a b; do
    netns_run $host ip link set eth0 gso_max_segs 1
    netns_lose $host 1
done
every_route
[ "$(netns_dropped b)" -gt 0 ] || fail "the lossy cable lost nothing"
