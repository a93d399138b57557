#!/bin/sh
# The launcher: usage, exit status, signals, nesting and cleaning up.
# shellcheck disable=SC2016 # the inner shells expand their own variables
set -eu

efasim=$PWD/tests/efasim/launcher
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/tmp"
export TMPDIR="$work/tmp"
unset WEFT_EFASIM_FABRIC

# expect STATUS TEXT ARGUMENT...
expect() {
    wanted=$1 text=$2 status=0
    shift 2
    "$efasim" "$@" >"$work/out" 2>&1 || status=$?
    if [ "$status" != "$wanted" ] || ! { [ -z "$text" ] || grep -qF -- "$text" "$work/out"; }; then
        echo "efasim $*: wanted status $wanted and \"$text\", got $status and:"
        cat "$work/out"
        exit 1
    fi
    if [ -n "$(ls "$TMPDIR")" ]; then
        echo "efasim $*: left files behind"
        exit 1
    fi
}

expect 0 'rnr_percent=0' --help
expect 2 'no command'
expect 2 'unknown option --devise' --devise reorder=yes -- true
expect 2 '--device needs a value' --device
expect 2 'no key "reoder"' --device reoder=yes -- true
expect 2 'reorder needs a value' --device reorder -- true
expect 2 'reorder takes yes or no' --device reorder=maybe -- true
expect 2 'from 0 to 100, not "101"' --device rnr_percent=101 -- true
expect 2 'not "-1"' --device max_mr=-1 -- true
expect 2 'part takes 0xefa0 to 0xefaf' --device part=5 -- true
expect 1 'cannot log to' --log "$work/none/log" -- true

expect 0 '' -- tests/efasim/dlerror
expect 2 'WEFT_EFASIM_KEYS: the device has no key' -- env WEFT_EFASIM_KEYS=colour=red "$efasim" -- true
expect 7 '' -- sh -c 'exit 7'
expect 137 '' -- sh -c 'kill -KILL $$'
expect 127 'cannot run no-such-program' -- no-such-program
expect 9 '' -- sh -c 'trap "exit 9" TERM; kill -TERM $PPID; while sleep 0.05; do :; done'

expect 0 'efasim1 on the same fabric' -- sh -c \
    '"$0" -- sh -c "[ \$WEFT_EFASIM_FABRIC = $WEFT_EFASIM_FABRIC ] &&
        echo \$WEFT_EFASIM_DEVICE on the same fabric"' "$efasim"
expect 0 '' -- "$efasim" --change unresponsive=yes
expect 2 'mtu cannot change' -- "$efasim" --change mtu=1024
expect 1 'not running under' --change unresponsive=yes
expect 1 'cannot join the fabric' -- env WEFT_EFASIM_FABRIC="$work" "$efasim" -- true

# The device's own tests, as an ordinary user and with a log.
as_user=
if [ "$(id -u)" = 0 ] && setpriv --reuid=65534 --clear-groups --regid=65534 test -x "$efasim"; then
    as_user='setpriv --reuid=65534 --regid=65534 --clear-groups'
    chown -R 65534 "$work"
fi
$as_user "$efasim" --log "$work/log" -- tests/efasim/verbs --filter 'faults/a_stopped*'
cut -d ' ' -f 3- "$work/log" >"$work/out"
printf '%s\n' 'read 100 0 -' 'send 8 9 no such QP is ready to receive' | diff - "$work/out"
