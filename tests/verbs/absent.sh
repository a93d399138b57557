#!/bin/sh
# hw_verbs without its device: passed over where it is optional, and an error with a remedy where not.
set -eu
# shellcheck source=tests/support/lib.sh
. "${top_srcdir:?}/tests/support/lib.sh"
enter_scratch
export WEFT_SET="$WEFT_SET;hw_verbs.device=absent:2, missing"

expect_status 0 "$WEFT" perf --size 8 --count 10
expect_text err "going on without it"
expect_status 2 "$WEFT" conform hw_verbs
expect_text err 'no InfiniBand or RoCE device can be used'
expect_status 0 "$WEFT" check --config "$top_srcdir/etc/verbs.ini"
! "$WEFT" perf --config "$top_srcdir/etc/verbs.ini" 2>err || fail "the deployment went on without it"
expect_text err 'hw_verbs cannot open'

for list in ',' rxe0: rxe0:0 rxe0:256 rxe0:1x :1 'rxe0, rxe1:-1'; do
    expect_status 2 "$WEFT" check --set "hw_verbs.device=$list"
    expect_text err 'such as rxe0, mlx5_1:2'
done
