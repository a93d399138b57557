#!/bin/sh
# Runs every fuzz target on its committed corpus.
set -eu
for corpus in "${top_srcdir:?}"/tests/fuzz/corpus/*; do
    [ "${corpus##*/}" != filters ] || [ -e "${top_builddir:?}/modules/filter_check.la" ] || continue
    "${top_builddir:?}/tests/fuzz/replay" "${corpus##*/}" <"$corpus"
done
