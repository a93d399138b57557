#!/bin/sh
# The counters, the trace and the log do no harm to their host, and say what a user needs to know.
# shellcheck disable=SC2016 # inner shells expand their own variables
set -eu
# shellcheck source=tests/support/lib.sh
. "${top_srcdir:?}/tests/support/lib.sh"
enter_scratch
talker=${top_builddir:?}/tests/cli/talker
exec </dev/null
base="$WEFT_SET; weft.module_path=$top_builddir/tests/config/.libs"
WEFT_SET="$base; weft.hardware=hw_tcp; log.level=info"
mkfifo input output

# A limit on the size of files, in blocks of 512 bytes: at once, and part of the way through.
for limit in 0 1; do
    cat output >said &
    expect_status 0 env WEFT_STATS=stats$limit WEFT_TRACE=trace$limit \
        sh -c 'ulimit -f "$1"; exec "$0" >output 2>&1' "$talker" $limit
    wait
    expect_text said "cannot write to WEFT_STATS: File too large"
    expect_text said "the trace ends here: File too large"
    [ -z "$(find stats$limit -type f)" ] || fail "half a file of counters is left"
done
expect_status 0 "$WEFT" trace trace1/*
expect_status 0 sh -c 'ulimit -f 0; exec "$0" >/dev/null 2>log' "$talker"

# A log whose reader has gone.
true <output &
exec 3>output
wait
expect_status 0 sh -c 'exec "$0" 2>&3' "$talker"
exec 3>&-

# With standard error closed, none of the files takes its place.
for variable in WEFT_TRACE WEFT_STATS; do
    env $variable=closed "$talker" <input >output 2>&- &
    exec 3>input
    read -r pid <output || fail "the talker did not start"
    case $(readlink "/proc/$pid/fd/2") in
    *weft-*) fail "the log goes into $(readlink "/proc/$pid/fd/2")" ;;
    esac
    exec 3>&-
    wait "$pid" || fail "the talker failed"
done

# A file system that is not known to be safe to map gets copies.
mkdir other
if unshare -rm mount -t ramfs ramfs other 2>/dev/null; then
    expect_status 0 unshare -rm sh -ec 'mount -t ramfs ramfs other
        WEFT_STATS=other "$0" <input >output &
        exec 3>input
        read -r pid <output
        "$WEFT" stat "$pid"
        kill -KILL "$pid"
        ls -A other
        "$WEFT" stat other' "$talker"
    expect_text out .copy
    [ "$(grep -c '^Not closed: endpoint weft-' out)" = 2 ] || fail "not two endpoints: $(cat out)"
fi

expect_status 0 "$talker"
[ "$(grep -c 'is in use, with no ini file; hardware hw_tcp; protocols proto_eager' err)" = 1 ] ||
    fail "not one line at the start: $(cat err)"

# Optional hardware that is missing is news only where someone has asked for it.
WEFT_SET=$base
expect_status 0 "$talker"
[ ! -s err ] || fail "the defaults are not quiet: $(cat err)"
expect_status 0 env WEFT_SET="$base; weft.hardware=hw_absent?, hw_toy?, hw_tcp; hw_toy.present=no" \
    "$talker"
expect_text err "notice: hw_absent cannot load"
expect_text err "notice: hw_toy cannot open: the toy is unplugged"
[ "$(wc -l <err)" = 2 ] || fail "not once each: $(cat err)"
if [ -e "$top_builddir/modules/.libs/hw_efa.so" ]; then
    expect_status 0 env WEFT_SET="$base; hw_efa.device=rdmap9" "$WEFT" efasim -- "$talker"
    expect_text err "notice: hw_efa cannot open"
fi
