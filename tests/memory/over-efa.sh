#!/bin/sh
# The software EFA device fails a transfer whose registration has lost its pages.
# shellcheck source=tests/support/lib.sh
. "${top_srcdir:?}/tests/support/lib.sh"

[ -e "${top_builddir:?}/modules/hw_efa.la" ] || skip "hw_efa is not built"
WEFT_TEST_HARDWARE=hw_efa exec "$WEFT" efasim -- "$top_builddir/tests/memory/memory" --filter 'stale/*'
