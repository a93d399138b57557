#!/bin/sh
# weft-check-hosts between two software hosts: every byte on every route, on devices that reorder
# and bounce. Then a host that lacks a capability, and one that cannot be reached.
# shellcheck source=tests/support/lib.sh
. "${top_srcdir:?}/tests/support/lib.sh"
enter_scratch

# check STATUS KEYS_HERE KEYS_THERE
check() {
    expect_status "$1" "$WEFT" efasim --device "$2" -- "$top_srcdir/tools/check-hosts/weft-check-hosts" \
        --weft "$WEFT" --quick --report report -- "$WEFT" efasim --device "$3" --
}

export WEFT_SET=hw_efa.rnr_retry=3
check 0 reorder=yes,rnr_percent=10 reorder=yes,rnr_percent=10,part=0xefa3
[ "$(grep -c '^ok' out)" = 17 ] || fail "$(cat out)"
expect_text report 'part 0xefa3'
expect_text report '"verified": true'

check 0 seed=1 rdma_write=no
expect_text out 'absent  write by write_direct'

check 1 timeout_ms=1 unreachable=yes
expect_text out 'FAILED  a first message'
expect_text report 'security group'

expect_status 2 "$top_srcdir/tools/check-hosts/weft-check-hosts" --weft 'weft; true' -- ssh
