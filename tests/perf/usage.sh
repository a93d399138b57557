#!/bin/sh
# Bad usage of weft perf and weft tune ends with status 2, and says what is wrong.
# shellcheck source=tests/perf/lib.sh
. "${top_srcdir:?}/tests/perf/lib.sh"
: >empty.ini

while IFS='|' read -r words complaint; do
    # shellcheck disable=SC2086
    expect_status 2 timeout 60 "$WEFT" $words
    expect_text err "$complaint"
    [ ! -s out ] || fail "output from weft $words: $(cat out)"
done <<EOF
perf --sise 8|unknown option --sise
perf --size|--size needs a value
perf --size 8,,4K|--size takes
perf --size -1|--size takes
perf --size 4Q|"4Q"
perf --size unlimited|--size takes
perf --count 0|--count takes
perf --count -5|--count takes
perf --count 99999999999999999999999|--count takes
perf --count 5 --time 1s|not both
perf --window 5000|from 1 to 4096
perf --test bandwidth|latency|stream
perf --op put|write-data
perf --op atomic --size 257|at most 256 bytes
perf --route longreed|longread
perf --route a.b|not the name of a route
perf --route read_direct|is for --op read, not send
perf --route runt --set weft.protocols=proto_eager,proto_longcts|not in weft.protocols
perf --peer-set memory.max_registration=0|max_registrations
perf --peer-config absent.ini|absent.ini
perf --set weft.hardware=hw_sim|hw_sim lives in one process
perf --connect nonsense|--connect
perf --listen --peer-set log.level=info|--peer-set
perf --listen --set route.eager.priority=high|high
perf --compare empty.ini|two files
perf --compare empty.ini absent.ini|absent.ini
perf --rounds 3|goes with --compare
perf stream|unexpected argument
tune --verify|unknown option --verify
tune --op atomic|send, write or read
EOF

for command in perf tune; do
    expect_status 0 "$WEFT" $command --help
    expect_text out "Example:"
done
