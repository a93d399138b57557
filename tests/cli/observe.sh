#!/bin/sh
# weft stat and weft trace on a real process, and WEFT_STATS.
set -eu
# shellcheck source=tests/support/lib.sh
. "${top_srcdir:?}/tests/support/lib.sh"
command -v jq >/dev/null || skip "jq is not installed"
enter_scratch
talker=${top_builddir:?}/tests/cli/talker

# holds FILTER FILE...: of all the JSON values in the files, as one array.
holds() {
    jq -se "$@" >/dev/null || fail "not true: $*"
}

export WEFT_SET="weft.hardware=hw_shm; weft.protocols=proto_eager proto_longcts proto_longread;
    route.longread.min_size=1M; route.longread.priority=1000; memory.max_registrations=0"
counted='length == 2 and any(.routes == {eager: 3, longcts: 1} and
    .fallbacks == [{from: "longread", to: "longcts", reason: "no_registration", count: 1}])'

mkfifo input output
WEFT_STATS=new/stats WEFT_TRACE=new/trace "$talker" <input >output &
exec 3>input
read -r pid <output || fail "the talker did not start"

expect_status 0 "$WEFT" stat "$pid"
tr -s ' ' <out >flat
expect_text flat "eager 3 24 B"
expect_text flat "longcts 1 1.0 MiB"
expect_text flat "longread longcts no_registration 1"
expect_text flat "messages received 4"
expect_status 0 "$WEFT" stat --interval 10ms --count 2 "$pid"
tr -s ' ' <out >flat
expect_text flat "eager 3 24 B 0 0 B"
expect_status 0 "$WEFT" stat --json "$pid"
holds "$counted" out
holds 'all(.peers == 1 and .operations == 0 and .posted_receives == 0)' out

# Watching ends with the process.
"$WEFT" stat --interval 10ms "$pid" >output 3>&- &
watcher=$!
{
    read -r _
    exec 3>&-
    cat >/dev/null
} <output
wait "$watcher" || fail "watching failed"
wait "$pid" || fail "the talker failed"
holds "$counted" new/stats/*.json

expect_status 1 "$WEFT" stat "$pid"
expect_text err "there is no process"
expect_status 1 "$WEFT" stat $$
expect_text err "no open Weft endpoint"
expect_status 2 "$WEFT" stat 12x

# What a hung process waits for shows while it lives, and after it is killed.
WEFT_STATS=hung "$talker" stuck <input >output &
exec 3>input
read -r pid <output || fail "the talker did not start"
expect_status 0 "$WEFT" stat "$pid"
kill -KILL "$pid"
wait "$pid" || true
exec 3>&-
"$WEFT" stat hung >>out
tr -s ' ' <out | sed 's/weft-[0-9a-f]*/PEER/' >flat
for line in 'receive any 16 B 0x70, ignore 0xf - a matching message' \
    "send PEER 1.0 MiB 0x9 longcts the peer's answer or data" \
    'incoming message PEER 1.0 MiB 0x9 - a matching receive'; do
    [ "$(grep -cxF " $line" flat)" -ge 2 ] || fail "no \"$line\" in: $(cat out)"
done

expect_status 0 "$WEFT" trace new/trace/*.trace
expect_text out "send of 1048576 bytes by longread"
expect_text out "falls back from longread to longcts: no_registration"
[ "$(grep -c -- '<- .*EAGER_RTM .*payload=8' out)" = 3 ] || fail "wrong packets: $(cat out)"
tail -n +2 out | LC_ALL=C sort -c -s -n -k1,1 || fail "not in order of time"
expect_status 0 "$WEFT" trace --perfetto new/trace/*.trace
holds '[.[0].traceEvents[].ph] | (indices("b") | length) == 4 and (indices("e") | length) == 4' out

# A directory that cannot be made costs a notice, not the run.
expect_status 0 env WEFT_STATS=flat/x WEFT_TRACE=flat/x "$talker" </dev/null
expect_text err "which WEFT_STATS names: Not a directory"
expect_text err "which WEFT_TRACE names: Not a directory"

# Hostile text stays text. An unknown event and half a last line are passed over.
printf 'weft-trace\t1\t"\033\t7\n5\tsent\t\\\377\thw\t9\t"}]\033[2J\n6\tlater\tp\thw\n7\tsen' >odd
expect_status 0 "$WEFT" trace odd
expect_text out '"}]\x1b[2J (9 bytes)'
expect_status 0 "$WEFT" trace --perfetto odd
holds '.[0].traceEvents | length == 2 and
    .[1].args == {peer: "\\\ufffd", hardware: "hw", packet: "\"}]\u001b[2J", bytes: 9}' out

printf 'weft-trace\t1\te\t7\n5\tlink\tp\thw\tbroke\treset by peer\n' >broken
expect_status 0 "$WEFT" trace broken
expect_text out 'link broke: reset by peer'
expect_status 0 "$WEFT" trace --perfetto broken
holds '.[0].traceEvents[1] | .name == "link broke" and .args.detail == "reset by peer"' out

printf 'weft-trace\t1\te\t7\n5\tsent\tp\thw\tlong\tX\n' >damaged
expect_status 1 "$WEFT" trace damaged
expect_text err "damaged:2: the record is damaged"
printf 'weft-trace\t2\n' >newer
expect_status 1 "$WEFT" trace newer
expect_text err "trace format 2"
expect_status 1 "$WEFT" trace flat
expect_text err "is not a trace"
