#!/bin/sh
# With the MPIs' masks, a match takes as many instructions with 20,000 queued as with 2,000.
# shellcheck source=tests/support/lib.sh
. "${top_srcdir:?}/tests/support/lib.sh"

case "$CC $CFLAGS" in *-fsanitize=*) skip "callgrind cannot run a sanitized program" ;; esac
command -v valgrind >/dev/null || skip "valgrind is not installed"
enter_scratch

instructions() {
    expect_status 0 timeout 120 valgrind --tool=callgrind --toggle-collect='measured*' \
        --callgrind-out-file=counts "${top_builddir:?}/tests/suite/match_cost" "$@"
    sed -n 's/^totals: //p' counts
}

for queue in posted unexpected claimed canceled; do
    shallow=$(instructions $queue 2000) || exit
    deep=$(instructions $queue 20000) || exit
    echo "$queue: $shallow instructions behind 2,000, and $deep behind 20,000"
    [ "$shallow" -gt 50000 ] || fail "callgrind did not count the matches"
    [ "$deep" -le $((shallow * 115 / 100)) ] || fail "a deeper $queue queue costs more"
done
