#!/bin/sh
# The LZ4 example builds out of tree, conforms, and compresses only what shrinks.
# shellcheck source=tests/modules/common.sh
. "${top_srcdir:?}/tests/modules/common.sh"
pkg-config --exists liblz4 || skip "liblz4 is not installed (Debian: liblz4-dev)"

cp "$top_srcdir/examples/proto_lz4/Makefile" "$top_srcdir/examples/proto_lz4/proto_lz4.c" .
expect_status 0 make check

# copy FILE: leaves the sender's counters in the file out.
copy() {
    rm -rf stats fifo && mkdir stats && mkfifo fifo
    timeout 60 "${top_builddir:?}/examples/send_file" receive copy >fifo &
    read -r address <fifo
    WEFT_STATS=stats timeout 60 "$top_builddir/examples/send_file" send "$address" "$1" ||
        fail "sending $1"
    wait $! || fail "receiving $1"
    cmp "$1" copy || fail "$1 changed on the way"
    cat stats/* >out
}

export WEFT_SET="$WEFT_SET;weft.module_path=$PWD;weft.protocols=proto_eager,proto_longcts,proto_lz4"
seq -f 'line %g of a log' 200000 | head -c 3M >text
head -c 3M /dev/urandom >noise

copy text
expect_text out '"lz4": 3'
expect_text out '"fallbacks": []'
copy noise
expect_text out '"from": "lz4", "to": "longcts", "reason": "no_benefit", "count": 3'

# Noise in the middle of a message goes through the stream, and compressing goes on after it.
for _ in 1 2 3; do
    head -c 400K text && head -c 100K noise && head -c 524K text
done >mixed
rm -rf traces && mkdir traces
WEFT_TRACE=traces copy mixed
expect_text out '"lz4": 3'
expect_text out '"fallbacks": []'
set -- traces/*
weft trace "$1" | grep -o 'LZ4_STRETCH\|LZ4_BLOCK\|CTSDATA' | uniq | tr '\n' ' ' >out
expect_text out 'LZ4_BLOCK LZ4_STRETCH CTSDATA LZ4_BLOCK LZ4_STRETCH CTSDATA LZ4_BLOCK'
