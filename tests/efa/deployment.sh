#!/bin/sh
# etc/efa.ini uses EFA between hosts, or says why it cannot. It never settles for TCP.
# shellcheck source=tests/support/lib.sh
. "${top_srcdir:?}/tests/support/lib.sh"
enter_scratch
unset WEFT_SET
export WEFT_CONFIG="$top_srcdir/etc/efa.ini"

expect_status 0 "$WEFT" check
grep -qx 'weft.hardware = hw_shm, hw_efa' out || fail "$(grep weft.hardware out)"

expect_status 0 "$WEFT" efasim --device part=0xefa1,rdma_write=no -- "$WEFT" info
expect_text out 'efasim0, part 0xefa1'
expect_text out 'rdma-core 46'

# A peer with no shared memory stands for one on another host.
perf='perf --verify --json --test latency --size 4K --count 10 --peer-set weft.hardware=hw_efa'
# shellcheck disable=SC2086
{
    expect_status 0 "$WEFT" efasim -- "$WEFT" $perf
    expect_text out '"hardware": "hw_efa", "verified": true'
    expect_status 1 "$WEFT" efasim --device unreachable=yes -- "$WEFT" $perf
    expect_text err 'security group'

    # With its device hidden, the library under test lists none, whatever this machine has.
    expect_status 1 "$WEFT" efasim -- env -u WEFT_EFASIM_DEVICE "$WEFT" $perf
    expect_text err 'no EFA device'
}
expect_status 0 "$WEFT" efasim -- env -u WEFT_EFASIM_DEVICE -u WEFT_CONFIG "$WEFT" info
expect_text out 'finds no RDMA device'
