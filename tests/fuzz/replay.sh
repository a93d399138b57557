#!/bin/sh
# Runs every fuzz target on its committed corpus.
set -eu
for corpus in "${top_srcdir:?}"/tests/fuzz/corpus/*; do
    "${top_builddir:?}/tests/fuzz/replay" "${corpus##*/}" <"$corpus"
done
