#!/bin/sh
# A protocol goes on at both ends after the pull service, unless the pull falls back.
# shellcheck source=tests/modules/common.sh
. "${top_srcdir:?}/tests/modules/common.sh"

cp "$top_srcdir/examples/proto_lz4/Makefile" "$top_srcdir/tests/modules/proto_then.c" .
expect_status 0 make MODULE=proto_then PACKAGES=weft

export WEFT_SET="$WEFT_SET;weft.module_path=$PWD"
WEFT_SET="$WEFT_SET;weft.protocols=proto_eager,proto_longcts,proto_longread,proto_then"
perf --test stream --size 1M
carried_by 'then'
expect_text err 'the sender goes on'

perf --test stream --size 1M --peer-set memory.max_registrations=0
carried_by longcts
! grep 'the sender goes on' err || fail "a continuation ran after a fallback"
