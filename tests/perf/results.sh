#!/bin/sh
# What weft perf reports: its JSON and tables, fallbacks, and the effect of configuration.
# shellcheck source=tests/perf/lib.sh
. "${top_srcdir:?}/tests/perf/lib.sh"

# The JSON is a contract, so compare all of it but the measured figures.
perf --size 8 --count 1000
sed -E 's/": [0-9]+\.[0-9]+/": X/g' out >got
cat >wanted <<'EOF'
{"test": "latency", "op": "send", "size": 8, "hardware": "hw_shm", "verified": false, "latency_us": X, "messages_per_s": null, "bytes_per_s": null, "routes": {"eager": 1000}, "fallbacks": []}
{"test": "stream", "op": "send", "size": 8, "hardware": "hw_shm", "verified": false, "latency_us": null, "messages_per_s": X, "bytes_per_s": X, "routes": {"eager": 1000}, "fallbacks": []}
EOF
diff wanted got || fail "the JSON has changed"
awk -F'[:,]' 'NR == 2 && ($16 / $14 < 7.99 || $16 / $14 > 8.01) { exit 1 }' out ||
    fail "bytes_per_s is not 8 times messages_per_s: $(cat out)"

for op in send write write-data read; do
    perf --op $op --size 100003 --count 5 --touch --memory weft
    expect_lines 2 '"verified": false'
    perf --op $op --size 100003 --count 5 --verify --memory weft
    expect_lines 2 '"verified": true'
done

# Either side can run out of registrations, and the initiator counts the fallback.
fallback='"routes": {"longcts": 9}, "fallbacks": [{"from": "longread", "to": "longcts", '
fallback=$fallback'"reason": "no_registration", "count": 9}]}'
for side in --set --peer-set; do
    perf --route longread --size 1M --count 9 --verify $side memory.max_registrations=0
    expect_lines 2 "$fallback"
    expect_status 1 timeout 60 "$WEFT" perf --route longread --size 1M --count 9 \
        $side memory.max_registrations=0 --set route.longread.fallback=none
    expect_text err registration
done
expect_status 0 "$WEFT" perf --route longread --size 1M --count 9 --set memory.max_registrations=0
expect_text out "longcts (9 fell back from longread: no_registration)"

# One line of an ini changes the route.
for route in longcts longread; do
    printf '[route.%s]\nmin_size = 0\npriority = 5000\n' $route >one.ini
    perf --config one.ini --size 1M --count 3
    expect_lines 2 "\"routes\": {\"$route\": 3}"
done

# --route beats what the user said about that route, even for one kind of hardware.
perf --route longcts --size 8 --count 3 --set route.longcts.hw_shm.min_size=1K
expect_lines 2 '"routes": {"longcts": 3}'

# A size beyond the route goes another way, but not in silence.
perf --route eager --size 1M --count 3 --test stream
expect_text err "route eager cannot carry size 1M"

printf '[weft]\nhardware = hw_tcp\n' >tcp.ini
perf --peer-config tcp.ini --size 8 --count 3
expect_lines 2 '"hardware": "hw_tcp"'

# Comparing, with a file name that XML would choke on.
printf '[route.longcts]\nmin_size = 0\npriority = 5000\n' >'a<b.ini'
: >plain.ini
perf --compare plain.ini 'a<b.ini' --size 8 --count 10 --rounds 3
expect_lines 2 '"rounds": 3, "speedup": {"min": '
expect_lines 2 '"routes": {"eager": 30}, "fallbacks": []}, "b": {'
expect_lines 2 '"routes": {"longcts": 30}, "fallbacks": []}}'
expect_status 0 "$WEFT" perf --compare plain.ini 'a<b.ini' --size 1M,1,8 --count 1 --rounds 2 \
    --plot curves.svg
expect_text out "eager | longcts"
expect_text curves.svg ">a&#60;b.ini</text>"
[ "$(grep -c '<polyline' curves.svg)" = 4 ] || fail "not two curves in each of two panels"
[ "$(grep -c dasharray curves.svg)" = 2 ] || fail "not one change of route in each panel"
perf --size 0 --count 1 --plot curves.svg
! grep -Eiw 'nan|inf' curves.svg || fail "the plot has a coordinate that is not a number"
expect_status 1 "$WEFT" perf --size 8 --count 1 --plot absent/curves.svg
expect_text err "cannot write absent/curves.svg"
