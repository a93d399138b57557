# shellcheck shell=sh
# Two hosts, a and b, with two cables. Sourcing this isolates the script.

# shellcheck source=tests/support/lib.sh
. "${top_srcdir:?}/tests/support/lib.sh"
# shellcheck source=tests/support/netns.sh
. "$top_srcdir/tests/support/netns.sh"
netns_isolate "$0" "$@"
cd "$NETNS_DIR" || exit 99
export WEFT_SET='weft.hardware=hw_tcp'
netns_rails a b 2
mkfifo announcement

# serve WEFT...: starts a listener on b, and sets $server and $address.
serve() {
    netns_exec b "$@" perf --listen >announcement 2>server.err &
    server=$!
    trap 'kill $server 2>/dev/null || :' EXIT
    exec 3<announcement
    # shellcheck disable=SC2034
    read -r address <&3 || fail "the server gave no address: $(cat server.err)"
}

await_server() {
    wait "$server" || fail "the server failed: $(cat server.err)"
    trap - EXIT
}

# expect_json FILE CONDITION
expect_json() {
    jq -e "$2" "$1" >/dev/null || fail "not $2: $(cat "$1")"
}
