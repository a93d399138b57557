#!/bin/sh
# The library exports the declared functions and nothing else, all versioned, and nothing that a
# release offered has changed.
set -eu
# shellcheck source=tests/support/lib.sh
. "${top_srcdir:?}/tests/support/lib.sh"
enter_scratch
library=${top_builddir:?}/framework/.libs/libweft.so
headers=$top_srcdir/framework/include/weft

sed -n 's/^WEFT_API [^(]*\(weft_[a-z0-9_]*\)(.*/\1/p' "$headers"/*.h | grep -vx weft_module_entry |
    sort >declared
nm -D --defined-only "$library" | awk '$2 != "A" { print $3 }' |
    sed 's/@@WEFT_[0-9.]*$//; t; s/$/ (no version)/' | sort >exported
diff declared exported || fail "the exported symbols (>) are not the declared ones (<)"

command -v abidiff >/dev/null || skip "abidiff is not installed"
[ "$(uname -m)" = x86_64 ] || skip "the baselines are for x86-64"
for baseline in "$top_srcdir"/tests/compat/*/libweft.abi; do
    abidiff --no-added-syms --headers-dir2 "$headers" --drop-private-types \
        --exported-interfaces-only "$baseline" "$library" || fail "the ABI differs from $baseline"
done
