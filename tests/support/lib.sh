# shellcheck shell=sh
# What shell tests share:  . "$top_srcdir/tests/support/lib.sh"

fail() {
    echo "FAIL: $*" >&2
    exit 1
}

skip() {
    echo "SKIP: $*" >&2
    exit 77
}

# Moves to an empty directory, $scratch, that goes when the test ends.
enter_scratch() {
    scratch=$(mktemp -d) || exit 99
    trap 'rm -rf "$scratch"' EXIT
    cd "$scratch" || exit 99
}

# expect_status N COMMAND...: leaves the command's output in the files out and err.
expect_status() {
    wanted=$1
    shift
    got=0
    "$@" >out 2>err || got=$?
    [ "$got" = "$wanted" ] || fail "status $got, not $wanted, from: $*
$(cat out err)"
}

# expect_text FILE TEXT
expect_text() {
    grep -qF -- "$2" "$1" || fail "no \"$2\" in $1:
$(cat "$1")"
}

stage_is_current() {
    [ -e "$stage.stamp" ] &&
        [ -z "$(find "${top_builddir:?}/framework" "$top_builddir/modules" "$top_builddir/tools" \
            "$top_builddir/provider" -type f \( -name '*.la' -o -name weft \) -newer "$stage.stamp")" ]
}

# Makes $WEFT, PATH and pkg-config lead to an installed Weft, whose prefix is $staged_prefix.
# It lies under the build directory, is shared by all tests, and is renewed when out of date.
use_staged_install() {
    stage=${top_builddir:?}/tests/stage
    (
        flock 9
        stage_is_current && exit
        rm -rf "$stage"
        MAKEFLAGS='' "${MAKE:-make}" -C "$top_builddir" install DESTDIR="$stage" \
            >"$stage.out" 2>&1 && touch "$stage.stamp"
    ) 9>"$stage.lock" || fail "make install: $(tail -n 20 "$stage.out")"

    WEFT=$(find "$stage" -type f -name weft)
    staged_prefix=${WEFT%/*/weft}
    PATH=${WEFT%/*}:$PATH
    PKG_CONFIG_PATH=$(dirname "$(find "$stage" -name weft.pc)")
    LD_LIBRARY_PATH=$(dirname "$(find "$stage" -name libweft.so)")
    export WEFT staged_prefix PKG_CONFIG_PATH LD_LIBRARY_PATH PKG_CONFIG_SYSROOT_DIR="$stage"
}
