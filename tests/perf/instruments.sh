#!/bin/sh
# The patterns' statistics on known figures, and a short run of the growth benchmark.
set -eu
# shellcheck source=tests/support/lib.sh
. "${top_srcdir:?}/tests/support/lib.sh"
enter_scratch
bench=$top_srcdir/bench
growth=${top_builddir:?}/bench/growth

# The best peer is another for each pattern, and gives 8 and 0.5.
tr ' ' '\t' >known.tsv <<EOF
row r Title build
time r weft ours halo:1024 1 100
time r weft ours get:65536 1 400
time r peer one halo:1024 1 800
time r peer one get:65536 1 900
time r peer two halo:1024 1 900
time r peer two get:65536 1 200
EOF
expect_status 0 awk -f "$bench/ratios.awk" -f "$bench/patterns.awk" known.tsv
for text in "Halo exchange of 1 KiB" "8.00 (" "0.50 (" "**2.00**"; do
    expect_text out "$text"
done
expect_status 2 "$bench/patterns" --patterns absent:8
expect_status 2 "$bench/patterns" --weft "$scratch"
expect_status 2 "$bench/instructions" "$scratch"

[ -x "$growth" ] || skip "the growth benchmark needs libfabric"
expect_status 2 "$growth" absent
expect_status 0 env -u WEFT_SET "$growth" --load 2 --rounds 1
[ "$(grep -c '[0-9] |$' out)" = "$("$growth" --help | grep -c '^  ')" ] ||
    fail "rows are missing: $(cat out)"
