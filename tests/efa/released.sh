#!/bin/sh
# Outages and fresh starts, with a real build of 0.1.0, which has no sessions, as the peer.
set -eu
# shellcheck source=tests/support/lib.sh
. "${top_srcdir:?}/tests/support/lib.sh"
# shellcheck source=tests/compat/built.sh
. "$top_srcdir/tests/compat/built.sh"
enter_scratch

install_release "$top_srcdir/tests/compat/0.1.0"
LD_LIBRARY_PATH=$old/lib ldd "${top_builddir:?}/tests/efa/weft-peer" | grep -qF "$old/lib/libweft.so" ||
    fail "the peer does not take the old library"
(cd "$top_builddir" && WEFT_RELEASED_PREFIX=$old tests/efa/interop --filter '*_released/*')
