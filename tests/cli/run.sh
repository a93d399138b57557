#!/bin/sh
# weft run with plain programs, and weft stat on what a job leaves behind.
# shellcheck disable=SC2016 # inner shells expand their own variables
set -eu
# shellcheck source=tests/support/lib.sh
. "${top_srcdir:?}/tests/support/lib.sh"
command -v jq >/dev/null || skip "jq is not installed"
enter_scratch
talker=${top_builddir:?}/tests/cli/talker
exec </dev/null

expect_flat() {
    tr -s ' ' <"$1" >flat
    expect_text flat "$2"
}

holds() {
    jq -se "$1" out >/dev/null || fail "not true: $1: $(cat out)"
}

# ---- The summary, and the exit status

expect_status 0 "$WEFT" run --set 'weft.hardware=hw_absent?, hw_tcp' -- "$talker"
expect_text err "Weft carried 4 operations, 1.0 MiB, for 1 process on 1 host."
expect_flat err "hw_tcp eager 3 24 B"
expect_text err "Fallbacks: none."
expect_text err "Errors: none."
[ "$(wc -l <out)" = 1 ] || fail "the summary is in the job's output: $(cat out)"
[ -z "$(find . -name '.weft-*')" ] || fail "the temporary directory is left"

expect_status 0 "$WEFT" run --stats 'a dir' --set memory.max_registrations=0 \
    --set route.longread.priority=1000 -- sh -c 'cd /; PMI_SIZE=3; export PMI_SIZE
        PMI_RANK=0 "$0" && PMI_RANK=2 "$0"' "$talker"
expect_text err "Weft carried 8 operations, 2.0 MiB, for 2 ranks on 1 host."
expect_flat err "hw_shm eager 6 48 B"
expect_text err "Only 2 of the job's 3 ranks left counters"
expect_text err "Fallbacks: 2 longread to longcts (no_registration)."
grep -v '^weft\[' err >summary
expect_status 0 "$WEFT" stat 'a dir'
cmp out summary || fail "weft stat gives another summary: $(cat out)"
expect_status 0 "$WEFT" stat --json 'a dir'
holds "(map(.rank) | sort) == [0, 0, 2, 2] and all(.host == \"$(uname -n)\" and .closed)"

# The counters of an earlier job do not hide a bypass.
expect_status 1 "$WEFT" run --stats 'a dir' -- true
expect_text err "opened no Weft endpoint"
expect_status 7 "$WEFT" run -- sh -c 'exit 7'
expect_status 127 "$WEFT" run -- ./absent
expect_status 2 "$WEFT" run true
expect_status 2 "$WEFT" run --set wait.spni=1us -- touch ran
expect_status 1 "$WEFT" run --stats summary/x -- touch ran
[ ! -e ran ] || fail "the job ran in spite of an error"

# ---- Settings

hostile='a "b" '\''c'\'' $(touch ran).ini'
echo 'wait.spin = 3us' >"$hostile"
show='cd /; "$WEFT" check; echo "$FI_PROVIDER, nolocal ${MPIR_CVAR_NOLOCAL:-unset}"; exit 3'
expect_status 3 "$WEFT" run --config "$hostile" --set wait.mode=yield -- sh -c "$show"
expect_text out "wait.spin = 3us"
expect_text out "wait.mode = yield"
expect_text out "hw_tcp.interface = lo"
mv out direct
"$WEFT" run --dry-run --config "$hostile" --set wait.mode=yield >settings
expect_status 3 sh -c ". ./settings; $show"
cmp out direct || fail "--dry-run prints other settings"
[ ! -e ran ] || fail "a file's name was run"
# After `sbatch --export=A,B`, srun has to be told of Weft's variables. After ALL it has not.
SLURM_EXPORT_ENV=A,B "$WEFT" run --dry-run >settings
grep -q "SLURM_EXPORT_ENV=.*A,B,.*WEFT_" settings || fail "A was taken for ALL: $(cat settings)"
SLURM_EXPORT_ENV=all,B "$WEFT" run --dry-run >settings
! grep SLURM_EXPORT_ENV settings || fail "ALL was narrowed"
if [ -e "$top_builddir/provider/.libs/libweft-fi.so" ]; then
    expect_text direct "weft, nolocal unset"
    expect_status 3 "$WEFT" run --all-traffic -- sh -c "$show"
    expect_text out "nolocal 1"
    expect_text err "wrong graphs"
fi

# ---- Signals, and counters that outlive their process

mkfifo input output

# start COMMAND...: leaves $runner waiting on $pid, which has sent its messages.
start() {
    "$@" <input >output 2>report &
    runner=$!
    exec 3>input 4<output
    read -r pid <&4 || fail "the talker did not start: $(cat report)"
}

expect_end() {
    status=0
    wait "$runner" || status=$?
    [ "$status" = "$1" ] || fail "status $status, not $1: $(cat report)"
    exec 3>&- 4<&-
}

start "$WEFT" run -- "$talker"
kill -TERM "$runner"
expect_end 143
expect_text report "Weft carried 4 operations"

start "$WEFT" run --stats killed -- "$talker"
kill -KILL "$pid"
expect_end 137
expect_text report "process $pid on $(uname -n)."
expect_status 0 "$WEFT" stat --json killed
holds 'length == 2 and all(.closed | not) and any(.routes.eager == 3)'

# The talker holds the pipe open for as long as it lives.
start "$WEFT" run --stats orphan -- "$talker"
kill -KILL "$runner"
timeout 60 cat <&4 || fail "the job outlives weft run"
expect_end 137

# ---- Stored counters

mkdir stored
echo '{"endpoint": "e", "routes": {"eager": 5}, "fallbacks": [], "route_bytes": {"eager": 40},
    "hardware": {"hw_shm": {"peers": 1}}, "failed_peers": 2}' >stored/weft-77-e.json
printf '%s\n' '{"endpoint": "f", "host": "h\"\n\u001b", "pid": 78, "rank": 1, "routes": {"eager": 3},
    "hardware": {"hw_tcp": {"routes": {"eager": 3}}}, "reconnections": 4}' >stored/weft-78-f.json
expect_status 0 "$WEFT" stat stored
expect_flat out "- eager 5 40 B"
expect_flat out "hw_tcp eager 3 0 B"
expect_text out "Reconnections: 4 after a link broke."
expect_text out "Errors: 2 lost peers."
expect_status 0 "$WEFT" stat --prometheus stored
expect_text out '# TYPE weft_failed_peers_total counter'
expect_text out 'weft_route_bytes_total{pid="77",route="eager"} 40'
expect_text out '{pid="78",rank="1",host="h\"\\x0a\\x1b",hardware="hw_tcp",route="eager"} 3'

mkdir tidy
rank_ends() {
    echo "{\"endpoint\": \"e\", \"routes\": {}, \"rank\": $1, \"ranks\": 2, $2}" >"tidy/weft-9$1-e.json"
    expect_status 0 "$WEFT" stat tidy
}
rank_ends 0 '"failed_peers": 1, "replayed_packets": 3'
expect_text out "Errors: 1 lost peer."
rank_ends 1 '"failed_operations": 1'
expect_text out "Errors: 1 failed operation, 1 lost peer."
rank_ends 1 '"failed_operations": 0'
expect_text out "Reconnections: none."
expect_text out "Errors: none."
expect_text out "1 peer left without failing an operation"

echo '{"endpoint": ' >stored/weft-79-g.json
head -c 9000 "$(find killed -type f | head -n 1)" >stored/.weft-80-h.live
expect_status 1 "$WEFT" stat stored
expect_text err "weft-79-g.json is damaged"
expect_text err ".weft-80-h.live is damaged"
expect_text out "Weft carried 8 operations"
mkdir empty
expect_status 1 "$WEFT" stat empty
expect_text err "has no counters"
