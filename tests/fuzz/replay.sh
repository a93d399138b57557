#!/bin/sh
# Runs every fuzz target that this build has on its committed corpus.
set -eu

is_built() {
    case $1 in
    filters) [ -e "${top_builddir:?}/modules/filter_check.la" ] ;;
    verbs) [ -e "$top_builddir/modules/hw_verbs.la" ] ;;
    tls) "$WEFT" check --set weft.hardware=hw_tcp --set hw_tcp.tls=yes >/dev/null 2>&1 ;;
    esac
}

for corpus in "${top_srcdir:?}"/tests/fuzz/corpus/*; do
    is_built "${corpus##*/}" || continue
    "$top_builddir/tests/fuzz/replay" "${corpus##*/}" <"$corpus"
done
