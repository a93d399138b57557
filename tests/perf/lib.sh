# shellcheck shell=sh
# What the tests of weft perf share. They run in a scratch directory.
# shellcheck source=tests/support/lib.sh
. "${top_srcdir:?}/tests/support/lib.sh"
enter_scratch

# perf OPTION...: a run that must succeed. Its JSON is left in the file out.
perf() {
    expect_status 0 timeout 120 "$WEFT" perf --json "$@"
}

# expect_lines N TEXT: the output has N lines, and each holds the text.
expect_lines() {
    if [ "$(wc -l <out)" != "$1" ] || [ "$(grep -cF -- "$2" out)" != "$1" ]; then
        fail "expected $1 lines with $2 in:
$(cat out err)"
    fi
}

# eventually COMMAND...
eventually() {
    tries=0
    until "$@"; do
        tries=$((tries + 1))
        [ "$tries" -lt 600 ] || fail "this never came true: $*"
        sleep 0.05
    done
}

# start_server COMMAND...: sets $server, and $address from the first line that it prints.
start_server() {
    : >server.out
    timeout 120 "$@" >server.out 2>server.err &
    server=$!
    eventually test -s server.out
    # shellcheck disable=SC2034
    address=$(head -n 1 server.out)
}

# expect_server STATUS
expect_server() {
    got=0
    wait "$server" || got=$?
    [ "$got" = "$1" ] || fail "the server ended with $got, not $1: $(cat server.err)"
}
