#!/bin/sh
# The installed deployments carry verified traffic, and the installed weft.ini changes nothing.
set -eu
# shellcheck source=tests/support/lib.sh
. "${top_srcdir:?}/tests/support/lib.sh"
enter_scratch
use_staged_install
stage=${top_builddir:?}/tests/stage

# carries FILE HARDWARE [OPTION]...
carries() {
    file=$(find "$stage" -name "$1")
    hardware=$2
    shift 2
    expect_status 0 "$WEFT" info --config "$file"
    expect_status 0 "$WEFT" perf --config "$file" --size 1000001 --count 3 --verify --json "$@"
    expect_text out "\"hardware\": \"$hardware\", \"verified\": true"
    expect_text out '"fallbacks": []'
}

carries one-host.ini hw_shm --set hw_shm.cross_memory=no
carries tcp-cluster.ini hw_tcp --peer-set weft.hardware=hw_tcp
carries container.ini hw_shm
expect_text out '"routes": {"longcts": '
carries container.ini hw_tcp --peer-set weft.hardware=hw_tcp

installed=$(find "$stage" -name weft.ini)
expect_text "$installed" ";hardware = hw_shm"
expect_status 0 "$WEFT" check --config "$installed" --origins
! grep -F "$installed" out || fail "the installed file sets something"

# An edited file outlives installing and uninstalling.
edited=$scratch${installed#"$stage"}
mkdir -p "$(dirname "$edited")"
echo '; mine' >"$edited"
expect_status 0 env MAKEFLAGS= "${MAKE:-make}" -C "$top_builddir" DESTDIR="$scratch" \
    install-ini uninstall-ini
[ "$(cat "$edited")" = '; mine' ] || fail "the edited file was lost"

# An installation that has lost one of the default modules says so.
cp -R "$LD_LIBRARY_PATH" damaged
rm damaged/weft/proto_runt.so
expect_status 2 env LD_LIBRARY_PATH="$scratch/damaged" "$WEFT" check
expect_text err 'unknown module "proto_runt"'
expect_text err "$scratch/damaged/weft"
