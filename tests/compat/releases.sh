#!/bin/sh
# A program, modules and an ini from each release, built against that release's headers, work with
# this build. The kit has no ABI, so they get today's.
set -eu
# shellcheck source=tests/support/lib.sh
. "${top_srcdir:?}/tests/support/lib.sh"
enter_scratch
library=${top_builddir:?}/framework/.libs

build() {
    # shellcheck disable=SC2086 # lists of flags
    $CC $CFLAGS $LDFLAGS -D_GNU_SOURCE -I"$release" -I"$top_srcdir/kit/include" "$@" \
        "$top_builddir/kit/libweft-kit.a" -L"$library" -Wl,-rpath,"$library" -lweft
}

for release in "$top_srcdir"/tests/compat/[0-9]*/; do
    build -o program "$release/program.c"
    build -shared -fPIC -o proto_frozen.so "$release/proto_frozen.c"
    build -shared -fPIC -o hw_frozen.so "$release/hw_frozen.c"
    filters=''
    if [ -e "$release/filter_frozen.c" ]; then
        filters=filter_frozen
        build -shared -fPIC -o filter_frozen.so "$release/filter_frozen.c"
    fi

    expect_status 0 ./program
    expect_text out "hit 2000 times"

    expect_status 0 "$WEFT" perf --set "weft.module_path=$scratch" --set weft.hardware=hw_frozen \
        --set weft.protocols=proto_eager,proto_longcts,proto_frozen --set "weft.filters=$filters" \
        --route frozen --test stream --size 100001 --count 10 --verify --json
    jq -e '.verified and .hardware == "hw_frozen" and .routes == {frozen: 10}' out ||
        fail "the modules of $release: $(cat out)"

    # A build without rdma-core has no modules to take their settings.
    cp "$release/weft.ini" old.ini
    for module in hw_efa hw_verbs; do
        [ -e "$library/weft/$module.so" ] || sed -i "/^[^=]*$module/d" old.ini
    done
    expect_status 0 env -u WEFT_SET "$WEFT" check --config old.ini
    if grep -vxFf out old.ini; then
        fail "these settings of $release no longer read as they did"
    fi
done
