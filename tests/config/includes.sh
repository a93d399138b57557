#!/bin/sh
# Includes in an ini: what overrides what, and where origins and errors point.
set -eu
# shellcheck source=tests/support/lib.sh
. "${top_srcdir:?}/tests/support/lib.sh"
enter_scratch
mkdir site

# expect_setting SETTING ORIGIN
expect_setting() {
    tr -s ' ' <out | grep -qxF "$1 ; $2" || fail "no \"$1\" from $2: $(cat out)"
}

# expect_refusal TEXT: of job.ini.
expect_refusal() {
    expect_status 2 "$WEFT" check --config job.ini
    expect_text err "$1"
}

printf '[wait]\nspin = 1us\nmode = yield\n[limits]\npeers = 7\n' >site/base.ini
printf 'include = base.ini\n[wait]\nspin = 2us\n[route.longread.hw_tcp]\nmin_size = 1M\n' >site/site.ini
printf '[limits]\npeers = 8\n[route.split]\nmax_size = 1M\n' >'tuned #2.ini'
printf '; a job\nInclude = site/site.ini ; first\ninclude = "%s/tuned #2.ini"\n' "$PWD" >job.ini
printf '[route.longread]\nmin_size = 2M\n[route.split]\nmin_size = 4M\n' >>job.ini
expect_status 0 "$WEFT" check --origins --config job.ini
expect_setting "wait.mode = yield" site/base.ini:3
expect_setting "wait.spin = 2us" site/site.ini:3
expect_setting "limits.peers = 8" "$PWD/tuned #2.ini:2"
expect_setting "route.longread.hw_tcp.min_size = 2M" job.ini:5

echo 'spni = 1us' >>site/base.ini
expect_refusal 'site/base.ini:6: unknown key "spni"'
echo 'include = ../job.ini' >site/base.ini
expect_refusal 'site/base.ini:1: the includes form a cycle: job.ini -> site/site.ini -> site/base.ini -> site/../job.ini'
rm site/base.ini
expect_refusal 'site/site.ini:1: cannot include site/base.ini: No such file'
mkfifo site/base.ini
expect_refusal 'site/site.ini:1: cannot include site/base.ini: it is not a regular file'

echo 'include =' >job.ini
expect_refusal 'job.ini:1: the include names no file'
for before in '[weft]' '[wait]' 'wait.spin = 1us'; do
    printf '%s\ninclude = "tuned #2.ini"\n' "$before" >job.ini
    expect_refusal 'job.ini:2: an include'
done

# Forty files that each include the next one twice would take 2^40 reads.
for i in $(seq 40); do
    printf 'include = %s.ini\n' $((i + 1)) $((i + 1)) >"$i.ini"
done
touch 41.ini
echo 'include = 1.ini' >job.ini
expect_refusal 'the includes come to more than 64 files'
