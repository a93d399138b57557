#!/bin/sh
# weft explain, over the toy modules, whose thresholds are fixed.
set -eu
# shellcheck source=tests/support/lib.sh
. "${top_srcdir:?}/tests/support/lib.sh"
enter_scratch
export WEFT_SET="weft.module_path=${top_builddir:?}/tests/config/.libs"
printf '[weft]\nhardware = hw_toy_reader, hw_toy\nprotocols = proto_toy, proto_spare\n' >new.ini
printf '[weft]\nhardware = hw_toy_reader\nprotocols = proto_toy\n' >old.ini

explain() {
    expect_status 0 "$WEFT" explain --config new.ini "$@"
    tr -s ' ' <out >flat
}

explain --hardware hw_toy_reader --set route.small.max_size=1K
diff - flat <<'END' || fail "wrong table"
hw_toy_reader (MTU 4288, reads)
 OPERATION FROM TO ROUTE FALLBACKS
 send 0 1K small -
 send 1025 65535 big -
 send 64K unlimited pull spare, big
 write 0 unlimited put -
 write-data 0 unlimited put -
 read 0 unlimited (none) -
 atomic 1 256 add -
 Nothing is spread over rails: the hardware offers no rails here.
END

rails() {
    expect_status 0 "$WEFT" explain --set weft.hardware=hw_sim --set hw_sim.loses_packets=yes \
        --set hw_sim.rails="$1" ${3:+"$3"}
    expect_text out "$2"
}
rails 4 "From 256K, an operation is spread over at most 4 rails"
rails 4 "From 1M, an" --set=peer.stripe_min_size=1M
rails 4 "at most 3 rails" --peer-set=peer.rails=3
rails 1 "at most 2 rails" --peer-set=hw_sim.rails=2
rails 1 "there is one rail here"
rails 4 "peer.rails is 1" --peer-set=peer.rails=1
rails 4 "peer.reconnect_timeout is 0" --set=peer.reconnect_timeout=0

explain --op send --size 1M --hardware hw_toy
expect_text flat "send 1M big chosen"
grep -q '^ pull lost .*read' flat || fail "no reason for pull: $(cat out)"
grep -q '^ small lost .*4096' flat || fail "no reason for small: $(cat out)"

explain --op send --peer-config old.ini
expect_text flat "hw_toy is not used: the peer does not list it"
expect_text flat "hw_toy_reader, from the peer"
expect_text flat "send 64K unlimited pull big"

explain --set 'weft.hardware=hw_far_away?, hw_toy_reader, hw_toy'
head -n 1 out | grep -q '^hw_toy_reader' || fail "not in the listed order: $(cat out)"

explain --set hw_toy.present=no
expect_text flat "hw_toy (no device here; typically MTU 4288"

expect_status 0 "$WEFT" explain --op write-data --set weft.hardware=hw_sim \
    --peer-set hw_sim.unsolicited_write_recv=no --peer-set memory.max_registrations=0
expect_text out "write_direct [1]"
grep -q '\[1\]  *Falls back at once: unsolicited_write_recv is on' out || fail "no note: $(cat out)"
expect_text out "memory.max_registrations is 0"

expect_status 1 "$WEFT" explain --config old.ini --peer-set weft.hardware=hw_toy
expect_text err "the two cannot talk"
expect_status 2 "$WEFT" explain --config new.ini --size 4Q
expect_status 2 "$WEFT" explain --config new.ini --op shout
expect_status 2 "$WEFT" explain --config old.ini --hardware hw_toy
