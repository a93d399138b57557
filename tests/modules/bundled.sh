#!/bin/sh
# Every bundled module passes weft conform, hw_efa on the software device.
# shellcheck source=tests/support/lib.sh
. "${top_srcdir:?}/tests/support/lib.sh"
enter_scratch

for file in "${top_builddir:?}"/modules/*.la; do
    module=$(basename "$file" .la)
    set --
    [ "$module" = hw_efa ] && set -- "$WEFT" efasim --
    expect_status 0 "$@" "$WEFT" conform "$module" --seeds 1 --timeout 30s
    tail -n 1 out
done

expect_status 2 "$WEFT" conform proto_absent
expect_status 2 "$WEFT" conform ./proto_absent.so
expect_status 2 "$WEFT" conform proto_eager --promise tidiness
expect_status 2 "$WEFT" conform proto_eager --route longcts
expect_status 2 "$WEFT" conform proto_eager --seed -1
expect_status 2 "$WEFT" conform proto_eager --set memory.typo=1
echo "not a module" >proto_text.so
expect_status 1 "$WEFT" conform proto_text.so
expect_text err 'broke the promise "loads"'
