#!/bin/sh
# Global options, exit statuses, help, and weft check and info.
set -eu
# shellcheck source=tests/support/lib.sh
. "${top_srcdir:?}/tests/support/lib.sh"
enter_scratch

expect_status 0 "$WEFT" --version
expect_text out "weft 0."
expect_status 2 "$WEFT"
expect_status 2 "$WEFT" chekc
expect_text err 'unknown command "chekc"'
expect_status 2 "$WEFT" check --config
expect_status 2 "$WEFT" check --config a.ini --config b.ini
expect_status 2 "$WEFT" check --config absent.ini
expect_text err "absent.ini: cannot open"
"$WEFT" check >/dev/full 2>err && fail "lost output counts as success"
expect_text err "cannot write the output"

# Every command has help with an example, and the man page has the command and its options.
expect_status 0 "$WEFT" --help
commands=$(sed -n '/^Commands:/,/^$/s/^  \([a-z-]*\) .*/\1/p' out)
[ "$(echo "$commands" | wc -l)" -ge 6 ] || fail "commands are missing: $commands"
sed 's/\\-/-/g' "$top_srcdir/man/weft.1" >manual
awk '/^\.S[HS]/ { section = $0 } previous == ".TP" && seen[section, $2]++; { previous = $0 }' manual |
    grep . && fail "the man page has these options twice"
for command in $commands; do
    expect_status 2 "$WEFT" "$command" --no-such-option
    expect_status 0 "$WEFT" "$command" --help
    expect_text out "Example"
    expect_text manual ".SS \"weft $command"
    sed -n 's/^  \(--[a-z-]*\).*/\1/p' out | while read -r option; do
        expect_text manual "$option"
    done
done

printf '[wait]\nspin = 1us\nmode = yield\n[Memory]\nmax_unexpected = 2048k\n' >site.ini
expect_status 0 "$WEFT" --set wait.spin=2us check --config=site.ini --origins --set=log.level=info
tr -s ' ' <out >flat
expect_text flat "memory.max_unexpected = 2M ; site.ini:5"
expect_text flat "wait.spin = 2us ; --set"
expect_text flat "log.level = info ; --set"
expect_text flat "hw_tcp.interface = lo ; WEFT_SET"
expect_text flat "weft.follow = no ; default"

# The output is sorted, and reads back as the same configuration.
expect_status 0 "$WEFT" check --config site.ini --set 'weft.module_path=/a ;b'
LC_ALL=C sort -c out || fail "not sorted"
mv out all.ini
expect_status 0 "$WEFT" check --config all.ini
cmp out all.ini || fail "the output does not read back"

printf '[route.longread]\n\nmin_szie = 1M\n' >slip.ini
expect_status 2 "$WEFT" check --config slip.ini
expect_text err 'slip.ini:3: unknown key "min_szie" in [route.longread]; did you mean "min_size"?'
[ ! -s out ] || fail "a bad file still printed settings"
expect_status 2 "$WEFT" check --set weft.protocols=proto_emul
expect_text err "no route carries messages of size 0 to unlimited on hw_shm; add a protocol"
printf '[a\033[2J]\n' >hostile.ini
expect_status 2 "$WEFT" check --config hostile.ini
expect_text err 'a\x1b[2j'

expect_status 0 "$WEFT" info --set memory.registration_cache=no
expect_text out "off, as configured"
expect_status 0 "$WEFT" info
expect_text out "Hardware hw_shm: ready"
expect_text out "locked memory"
expect_text out "routes: eager, medium"
# shellcheck disable=SC2016 # the inner shell expands it
expect_status 0 sh -c 'ulimit -n 100; exec "$WEFT" info'
expect_text out "ulimit -n"

export WEFT_SET="weft.module_path=${top_builddir:?}/tests/config/.libs; hw_toy.present=no"
expect_status 1 "$WEFT" info --set 'weft.hardware=hw_shm, hw_toy'
expect_text out "Hardware hw_toy: UNAVAILABLE"
expect_text out "the toy is unplugged"
expect_text out "remedy: paint it"
expect_status 0 "$WEFT" info --set 'weft.hardware=hw_shm, hw_toy?'
