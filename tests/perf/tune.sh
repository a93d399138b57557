#!/bin/sh
# weft tune writes an ini that is valid, and that routes as its own table says.
# shellcheck source=tests/perf/lib.sh
. "${top_srcdir:?}/tests/perf/lib.sh"

# check_tuning HARDWARE OP...: the file out holds the ini.
check_tuning() {
    hardware=$1
    shift
    mv out tuned.ini
    expect_status 0 "$WEFT" check --config tuned.ini
    ! grep '^\[' tuned.ini | grep -v "^\[route\.[a-z_]*\.$hardware\]$" || fail "a stray section"
    awk '$2 == "Speed" { op = $4 } $2 == "size" { split($0, names) }
         $2 ~ /^[0-9]/ { for (i = 3; i <= NF; i++) if ($i ~ /\*/) print op, $2, names[i] }' \
        tuned.ini >chosen
    [ "$(wc -l <chosen)" = $((3 * $#)) ] || fail "not one choice for each size: $(cat tuned.ini)"
    while read -r op size route; do
        perf --config tuned.ini --set "weft.hardware=$hardware" --op "$op" --size "$size" --count 2
        expect_lines 2 "\"routes\": {\"$route\": 2}"
    done <chosen
}

quickly="--size 256K,64,32K --time 1ms --rounds 1 --window 4"
# shellcheck disable=SC2086
expect_status 0 timeout 120 "$WEFT" tune $quickly
check_tuning hw_shm send write read

# A route that only ever falls back is never chosen.
start_server "$WEFT" perf --listen --set weft.hardware=hw_tcp --set memory.max_registrations=0
# shellcheck disable=SC2086
expect_status 0 timeout 120 "$WEFT" tune --connect "$address" --op send $quickly
expect_server 0
! grep -F '[route.longread' out || fail "longread cannot work here"
check_tuning hw_tcp send
