#!/bin/sh
# A real build of 0.1.0, on a host with two cables, gets one rail.
set -eu
# shellcheck source=tests/rails/lib.sh
. "${top_srcdir:?}/tests/rails/lib.sh"
# shellcheck source=tests/compat/built.sh
. "$top_srcdir/tests/compat/built.sh"

install_release "$top_srcdir/tests/compat/0.1.0"
for op in send write read; do
    serve "$old/bin/weft"
    expect_status 0 netns_run a timeout 60 "${WEFT:?}" perf --connect "$address" --json \
        --verify --test latency --op $op --size 2M --count 4
    await_server
    expect_json out '.verified and .rails == null and .fallbacks == []'
done
