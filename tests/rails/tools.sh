#!/bin/sh
# What perf, stat, trace, explain and conform say of rails over TCP.
set -eu
# shellcheck source=tests/rails/lib.sh
. "${top_srcdir:?}/tests/rails/lib.sh"

# With equal rates, each rail's share does not depend on who gets a core.
for cable in eth0 eth1; do
    for host in a b; do
        netns_run $host tc qdisc add dev $cable root tbf rate 1gbit burst 128kb latency 50ms
    done
done

expect_status 0 netns_run a "${WEFT:?}" explain
expect_text out "From 256K, an operation is spread over at most 2 rails."
expect_status 0 netns_run a "$WEFT" conform hw_tcp --set hw_tcp.interface=auto --promise rails \
    --route longread --seed 1
expect_text out "untried rails"

# measure OP: without any of root's rights.
measure() {
    serve setpriv --bounding-set=-all "$WEFT"
    expect_status 0 netns_run a timeout 60 setpriv --bounding-set=-all "$WEFT" perf \
        --connect "$address" --json --verify --test stream --op "$1" --size 2M --count 8
    await_server
    expect_json out '.verified and (.rails | keys) == ["eth0", "eth1"]'
    expect_json out '.rails | all(.up and .failures == 0)'
}

measure write
expect_json out '.rails | all(.bytes_sent > 0) and (map(.bytes_sent) | add) == 8 * 2097152'
measure read
expect_json out '.rails | all(.bytes_received > 0 and .bytes_sent == 0)'
mkdir stats traces
WEFT_STATS=stats WEFT_TRACE=traces measure send
expect_json out '.rails | all(.bytes_sent > 0)'

expect_status 0 "$WEFT" stat stats
grep -Eq '^  hw_tcp +eth1 +[0-9.]+ ?M[^ ]* +[0-9.]+ ?M[^ ]* +0 ' out || fail "no rail in: $(cat out)"
expect_status 0 "$WEFT" stat --prometheus stats
grep -Eq '^weft_rail_sent_bytes_total\{.*hardware="hw_tcp",rail="eth1"\} [1-9]' out ||
    fail "no rail in: $(cat out)"
expect_status 0 "$WEFT" trace traces/*.trace
expect_text out "link rail_up: eth1 to the peer's rail 1"
grep -Eq 'link rail: eth1 received [1-9]' out || fail "the trace has no slice"

# ---- A running process, while a rail goes silent ----

# await_row PATTERN
await_row() {
    for _ in $(seq 300); do
        "$WEFT" stat "$client" >out 2>&1 || :
        ! grep -Eq "$1" out || return 0
        sleep 0.1
    done
    fail "never $1: $(cat out client.err)"
}

rm traces/*
serve "$WEFT"
WEFT_STATS=stats WEFT_TRACE=traces netns_exec a "$WEFT" perf --connect "$address" --test stream --op write \
    --size 2M --time 60s >/dev/null 2>client.err &
client=$!
trap 'kill -KILL $server $client 2>/dev/null || :' EXIT
await_row '^  hw_tcp +eth1 +up +1 +0 +[0-9.]+ ?M'
netns_drop b 'iifname eth1'
await_row '^  hw_tcp +eth1 +down +0 +1 '
grep -Eq '^  hw_tcp +eth0 +up ' out || fail "both are down: $(cat out)"
expect_status 0 "$WEFT" stat --interval 50ms --count 2 $client
grep -Eq 'RAIL .* BYTES/S' out || fail "no rates: $(cat out)"
expect_text client.err "is down, from eth1"
expect_status 0 "$WEFT" trace traces/*.trace
expect_text out "link rail_down: eth1"

# The process is free to write anything over its counters.
kill -STOP "$client"
for counters in stats/.weft-*.live; do
    head -c $(($(stat -Lc %s "$counters") - 1024)) /dev/zero | tr '\0' '\177' |
        dd of="$counters" bs=1024 seek=1 conv=notrunc status=none
done
expect_status 0 "$WEFT" stat "$client"
[ "$(grep -Ec ' up +2139062143 ' out)" -ge 64 ] || fail "the rails were not written over"
