#!/bin/sh
# A real build of each release talks to this one in both directions, and what it compiled runs on
# this library.
set -eu
# shellcheck source=tests/support/lib.sh
. "${top_srcdir:?}/tests/support/lib.sh"
# shellcheck source=tests/compat/built.sh
. "$top_srcdir/tests/compat/built.sh"
enter_scratch
library=${top_builddir:?}/framework/.libs
base_settings=$WEFT_SET

# link PROGRAM LIBRARY_DIRECTORY
link() {
    # shellcheck disable=SC2086 # lists of flags
    $CC $CFLAGS $LDFLAGS -o "$1" conversation.o -L"$2" -Wl,-rpath,"$2" -lweft
}

# wrap PROGRAM SETTINGS COMMAND: a program that runs the command on this build's library.
wrap() {
    cat >"$1" <<SCRIPT
#!/bin/sh
LD_LIBRARY_PATH="$library\${LD_LIBRARY_PATH:+:\$LD_LIBRARY_PATH}" WEFT_SET="\$WEFT_SET$2" exec "$3" "\$@"
SCRIPT
    chmod +x "$1"
}

routes_of() {
    echo eager medium longcts longread runt atomic read_short read_longcts read_direct \
        write_eager write_longcts write_longread write_direct
    [ "$1" != hw_shm ] || echo split
}

# converse HARDWARE LEADER FOLLOWER [ROUTE]
converse() {
    echo "== $1: $2 leads, $3 follows"
    launcher=''
    [ "$1" != hw_efa ] || launcher=yes
    : >board
    # shellcheck disable=SC2016,SC2046,SC2086 # for the inner shell; a list of routes
    WEFT_SET="$base_settings;weft.hardware=$1" ${launcher:+"$WEFT" efasim --} sh -c '
        leader=$1 follower=$2
        shift 2
        "./$follower" follow board "$@" &
        "./$leader" lead board "$@" || { kill $!; exit 1; }
        wait $!' sh "$2" "$3" "$1" ${4:-$(routes_of "$1")} || fail "$2 and $3 over $1"
}

for release in "$top_srcdir"/tests/compat/[0-9]*/; do
    # It would only be this build talking to itself.
    if git -C "$top_srcdir" diff --quiet "$(cat "$release/commit")" -- framework kit modules etc \
        2>/dev/null; then
        continue
    fi
    install_release "$release"
    # shellcheck disable=SC2086 # a list of flags
    $CC $CFLAGS -D_GNU_SOURCE -I"$old/include" -c "$top_srcdir/tests/compat/conversation.c"
    link old "$old/lib"
    link new "$library"
    # shellcheck disable=SC2086 # a list of flags
    $CC $CFLAGS -D_GNU_SOURCE -DBATCHES -I"$top_srcdir/framework/include" \
        -c "$top_srcdir/tests/compat/conversation.c"
    link batching "$library"
    wrap old-modules ";weft.module_path=$old/lib/weft" "$scratch/old"
    wrap old-tool "" "$old/bin/weft"
    ldd old | grep -qF "$old/lib/libweft.so" || fail "the old program is not on the old library"
    LD_LIBRARY_PATH=$library ldd old "$old/bin/weft" | grep -F libweft.so >libraries
    ! grep -vF "$library/" libraries || fail "the old programs do not take this library"

    for hardware in hw_shm hw_tcp hw_efa; do
        [ -e "$library/weft/$hardware.so" ] || continue
        converse $hardware old new
        converse $hardware new old
        converse $hardware old-modules new
        converse $hardware new old-modules
        converse $hardware batching old batches
    done

    expect_status 0 env LD_DEBUG=files WEFT_SET="$base_settings;weft.module_path=$old/lib/weft" \
        ./old-tool perf --test stream --size 300001 --count 10 --verify --json
    jq -e .verified out >/dev/null || fail "the old weft perf: $(cat out)"
    expect_text err "calling init: $old/lib/weft/proto_eager.so"
done
