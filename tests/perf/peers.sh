#!/bin/sh
# Listening and connecting, and what happens when either process dies.
# shellcheck source=tests/perf/lib.sh
. "${top_srcdir:?}/tests/perf/lib.sh"

for hardware in hw_shm hw_tcp; do
    start_server "$WEFT" perf --listen --set weft.hardware=$hardware
    perf --connect "$address" --route longcts --size 1,70001 --count 5 --verify
    expect_lines 4 "\"hardware\": \"$hardware\", \"verified\": true"
    expect_lines 4 '"routes": {"longcts": 5}, "fallbacks": []'
    expect_server 0
done

# That listener has gone.
expect_status 1 timeout 60 "$WEFT" perf --connect "$address" --size 8 --count 1

# The two still understand each other when no message can be sent under their configuration.
cat >mute.ini <<EOF
[memory]
max_registrations = 0
[route.longread]
min_size = 0
priority = 5000
fallback = none
EOF
start_server "$WEFT" perf --listen --config mute.ini
perf --connect "$address" --config mute.ini --op atomic --size 8 --count 5 --verify
expect_lines 2 '"routes": {"atomic": 5}'
expect_server 0

# A client that fails tells its listener why.
start_server "$WEFT" perf --listen
expect_status 1 timeout 60 "$WEFT" perf --connect "$address" --config mute.ini --size 1M
expect_server 1
expect_text server.err registration

# Sets $driver and $peer, once the first size is done and the two are busy with the next.
start_long_run() {
    : >out
    "$WEFT" perf --json --test latency --size "8$(printf ',16M%.0s' $(seq 63))" --count 200 "$@" \
        >out 2>err &
    driver=$!
    eventually test -s out
    peer=$(grep -ls "^PPid:.$driver\$" /proc/[0-9]*/status | cut -d/ -f3)
}

is_gone() {
    ! grep -qs '^State:.[^Z]' "/proc/$1/status"
}

for hardware in hw_shm hw_tcp; do
    start_long_run --set weft.hardware=$hardware
    kill -KILL "$peer"
    ended=0
    wait "$driver" || ended=$?
    [ "$ended" = 1 ] || fail "status $ended after a death"
    expect_text err "handshake"
done

start_long_run
if [ "$(nproc)" -ge 2 ]; then
    [ "$(grep -h Cpus_allowed_list "/proc/$driver/status" "/proc/$peer/status" |
        grep -v '[-,]' | sort -u | wc -l)" = 2 ] || fail "the two are not on a core each"
fi
kill -KILL "$driver"
eventually is_gone "$peer"
