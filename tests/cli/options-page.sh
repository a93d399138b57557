#!/bin/sh
# docs/options.md is what the modules declare.
set -eu
# shellcheck source=tests/support/lib.sh
. "${top_srcdir:?}/tests/support/lib.sh"
enter_scratch

expect_status 0 "$WEFT" info --options --set wait.spin=1h
grep -qF '## [hw_efa]' out || skip "the page covers hw_efa, which is not built"
diff -u "$top_srcdir/docs/options.md" out || fail "run 'make update-options'"
