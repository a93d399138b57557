#!/bin/sh
# Every bundled module passes weft conform, hw_efa on the software device.
# shellcheck source=tests/support/lib.sh
. "${top_srcdir:?}/tests/support/lib.sh"
enter_scratch

for file in "${top_builddir:?}"/modules/*.la; do
    module=$(basename "$file" .la)
    [ "$module" = hw_verbs ] && continue # tests/verbs tries it in a guest
    set --
    [ "$module" = hw_efa ] && set -- "$WEFT" efasim --
    expect_status 0 "$@" "$WEFT" conform "$module" --seeds 1 --timeout 30s
    tail -n 1 out
done

expect_status 0 "$WEFT" conform hw_sim --promise rails --seeds 1 --set hw_sim.rails=3 \
    --set hw_sim.loses_packets=yes
expect_text out "kept    rails"
expect_status 1 "$WEFT" conform hw_sim --promise rails --route longread --timeout 300ms \
    --set hw_sim.rails=3 --set hw_sim.loses_packets=yes --peer-set hw_sim.rails=0
expect_text err "fewer than two came up"

expect_status 2 "$WEFT" conform proto_absent
expect_status 2 "$WEFT" conform ./proto_absent.so
expect_status 2 "$WEFT" conform proto_eager --promise tidiness
expect_status 2 "$WEFT" conform proto_eager --route longcts
expect_status 2 "$WEFT" conform proto_eager --seed -1
expect_status 2 "$WEFT" conform proto_eager --set memory.typo=1
expect_status 2 "$WEFT" conform proto_eager --peer-set memory.typo=1
expect_status 2 "$WEFT" conform proto_eager --pause soon

# The second endpoint alone gets --peer-set: without the module that answers them, reads fail.
expect_status 1 "$WEFT" conform hw_shm --route read_short --promise order --timeout 5s \
    --peer-set weft.protocols=proto_eager,proto_longcts
expect_text err "conform hw_shm --peer-set 'weft.protocols=proto_eager,proto_longcts' --promise order"

# A missing device is not the module's fault.
if [ -e "$top_builddir/modules/hw_efa.la" ]; then
    expect_status 2 "$WEFT" conform hw_efa --set hw_efa.device=absent
    expect_text err 'cannot be tried on this host'
fi
echo "not a module" >proto_text.so
expect_status 1 "$WEFT" conform proto_text.so
expect_text err 'broke the promise "loads"'
