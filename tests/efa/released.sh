#!/bin/sh
# Outages and fresh starts, with a real build of each earlier release as the peer.
set -eu
# shellcheck source=tests/support/lib.sh
. "${top_srcdir:?}/tests/support/lib.sh"
# shellcheck source=tests/compat/built.sh
. "$top_srcdir/tests/compat/built.sh"
enter_scratch

for release in "$top_srcdir"/tests/compat/[0-9]*/; do
    install_release "$release"
    LD_LIBRARY_PATH=$old/lib ldd "${top_builddir:?}/tests/efa/weft-peer" | grep -qF "$old/lib/libweft.so" ||
        fail "the peer does not take the old library"
    (cd "$top_builddir" && WEFT_RELEASED_PREFIX=$old tests/efa/interop --filter '*_released/*')
done
