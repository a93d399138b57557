#!/bin/sh
# weft perf checks every byte on every route, on a device that reorders and bounces.
# shellcheck source=tests/support/lib.sh
. "${top_srcdir:?}/tests/support/lib.sh"
enter_scratch

while read -r operation route size; do
    for test in latency stream; do
        expect_status 0 "$WEFT" efasim --device reorder=yes --device rnr_percent=10 -- \
            "$WEFT" perf --set weft.hardware=hw_efa --verify --json --count 20 \
            --test "$test" --op "$operation" --route "$route" --size "$size" </dev/null
        expect_text out '"hardware": "hw_efa", "verified": true'
        expect_text out '"fallbacks": []'
        grep -qE "\"routes\": \\{\"$route\": [0-9]+\\}" out || fail "not $route alone: $(cat out)"
    done
done <<EOF
send eager 1001
send medium 40001
send longcts 300001
send longread 300001
send runt 1000001
write write_eager 1001
write write_longcts 300001
write write_longread 300001
write write_direct 300001
write-data write_direct 1001
read read_short 1001
read read_longcts 300001
read read_direct 300001
atomic atomic 8
EOF
