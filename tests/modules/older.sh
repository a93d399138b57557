#!/bin/sh
# Hardware that was written for 0.1.0, and knows nothing of sessions, keeps their promises.
# shellcheck source=tests/modules/common.sh
. "${top_srcdir:?}/tests/modules/common.sh"
release=$top_srcdir/tests/compat/0.1.0

# shellcheck disable=SC2046,SC2086 # lists of words
expect_status 0 ${CC:-cc} -std=gnu11 -D_GNU_SOURCE -fPIC -shared $CFLAGS -I"$release" \
    "$release/hw_frozen.c" -o hw_frozen.so $(pkg-config --libs weft)
for route in eager atomic; do
    expect_status 0 weft conform ./hw_frozen.so --promise links --route $route --timeout 30s
done
expect_status 0 weft conform ./hw_frozen.so --promise restart --timeout 30s
