#!/bin/sh
# A short soak over each kind of real hardware. SOAK_SECONDS and SOAK_HARDWARE make a long one.
set -eu
# shellcheck source=tests/support/lib.sh
. "${top_srcdir:?}/tests/support/lib.sh"
soak=${top_builddir:?}/tests/soak/soak

for hardware in ${SOAK_HARDWARE:-hw_shm hw_tcp hw_efa}; do
    set -- "$soak" "${SOAK_SECONDS:-4}"
    if [ "$hardware" = hw_efa ]; then
        [ -e "$top_builddir/modules/hw_efa.la" ] || continue
        set -- "$WEFT" efasim --device reorder=yes --device rnr_percent=2 -- "$@"
    fi
    echo "$hardware"
    # The limit on unexpected messages is low enough to be reached.
    WEFT_SET="$WEFT_SET;weft.hardware=$hardware;log.level=error;memory.max_unexpected=4M" "$@" ||
        fail "the soak over $hardware"
done
