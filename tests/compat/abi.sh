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

command -v abidw >/dev/null || skip "abidw is not installed"
[ "$(uname -m)" = x86_64 ] || skip "the baselines are for x86-64"
abi=$top_srcdir/tests/compat/abi.py

"$abi" describe "$library" "$headers"/*.h "$top_srcdir"/modules/include/weft/*.h >current
for baseline in "$top_srcdir"/tests/compat/*/abi.txt; do
    "$abi" compare "$baseline" current || fail "the ABI differs from $baseline"
done

# The check itself: judge STATUS SED-SCRIPT compares today's headers with an edited copy of them.
judge() {
    rm -rf weft
    mkdir weft
    cp "$headers"/*.h "$top_srcdir"/modules/include/weft/*.h weft
    cat weft/*.h >before
    sed -i "$2" weft/*.h
    ! cat weft/*.h | cmp -s before || fail "this edits nothing: $2"
    "$abi" describe "$library" weft/*.h >edited
    expect_status "$1" "$abi" compare current edited
}

# caught SED-SCRIPT SUBJECT...
caught() {
    judge 1 "$1"
    shift
    for subject; do
        expect_text err "$subject:"
    done
}

append() {
    echo "/^struct $1 {/,/^};/s/^};/uint64_t added; };/;"
}

caught 's/^struct weft_request {/& uint64_t added;/' "field weft_request.size"
caught '/^struct weft_request {/,/^};/s/uint64_t ignore;/uint64_t added; &/' \
    "field weft_request.ignore"
# None of the rest moves a field, so one copy can hold them all.
caught "s/WEFT_FENCE = 1 << 5/WEFT_FENCE = 1 << 23/;
    s/uint32_t datatype;/float datatype;/;
    s/^#define WEFT_MAX_IOV 16/#define WEFT_MAX_IOV 8/;
    s/\(weft_ep_wait(struct weft_ep \*ep,\) int/\1 long/;
    s/^    enum weft_outcome outcome;/& uint32_t in_padding;/; $(append weft_remote)" \
    "constant WEFT_FENCE" "field weft_request.datatype" "constant WEFT_MAX_IOV" \
    "function weft_ep_wait" "field weft_verdict.in_padding" "struct weft_remote"
judge 0 "$(append weft_request) s/^    WEFT_LOG_DEBUG/&, WEFT_LOG_ADDED/;
    s/uint64_t reserved\[\([0-9]*\)\];/uint64_t added, reserved[\1 - 1];/"
