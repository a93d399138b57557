#!/bin/sh
# The benchmark's statistics on known figures, and one short run of what needs no peer library.
# shellcheck source=tests/perf/lib.sh
. "${top_srcdir:?}/tests/perf/lib.sh"
bench=$top_srcdir/bench

# Against "near" the rounds give 2, 0.5 and 1.5, while the ratio of the medians would be 1.
tr ' ' '\t' >known.tsv <<EOF
row r Title
time r weft ours stream:65536 1 100
time r weft ours stream:65536 2 200
time r weft ours stream:65536 3 400
time r peer near stream:65536 1 200
time r peer near stream:65536 2 100
time r peer near stream:65536 3 600
time r peer far stream:65536 1 900
time r peer far stream:65536 2 900
time r peer far stream:65536 3 900
EOF
expect_status 0 awk -f "$bench/ratios.awk" -f "$bench/table.awk" known.tsv
for text in "Bandwidth 64 KiB" "327.68 GB/s" "**1.50**" "0.50 to 2.00"; do
    expect_text out "$text"
done

expect_status 2 "$bench/run" --rows absent
expect_status 2 "$bench/run" --columns stream
[ "$(nproc)" -ge 2 ] || skip "the benchmark needs two cores"
expect_status 0 env -u WEFT_CONDA_PREFIX timeout 120 "$bench/run" --build "${top_builddir:?}" \
    --out results --rows shm,runt --columns latency:64K --rounds 1 --time 5
expect_text err "Skipping shm"
expect_text results/results.md "weft-longread"
expect_text results/results.svg "Latency 64 KiB"
