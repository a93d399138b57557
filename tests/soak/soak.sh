#!/bin/sh
# A short soak over each kind of real hardware: bare, and then wrapped in filters and TLS.
# SOAK_SECONDS, SOAK_SEED, SOAK_HARDWARE and SOAK_WRAPPING choose others; SOAK_LOG is log.level.
set -eu
# shellcheck source=tests/support/lib.sh
. "${top_srcdir:?}/tests/support/lib.sh"
modules=${top_builddir:?}/modules
seed=${SOAK_SEED:-1}
# What a sanitizer keeps of freed memory would count as growth.
export ASAN_OPTIONS="$ASAN_OPTIONS:quarantine_size_mb=8"

wrapped="weft.filters=filter_shape;filter_shape.delay=20us;filter_shape.jitter=200us"
[ ! -e "$modules/filter_check.la" ] || wrapped="$wrapped;weft.filters=filter_check,filter_shape"
! "$WEFT" check --set weft.hardware=hw_tcp --set hw_tcp.tls=yes >/dev/null 2>&1 ||
    wrapped="$wrapped;hw_tcp.tls=yes"

for hardware in ${SOAK_HARDWARE:-hw_shm hw_tcp hw_efa}; do
    for wrapping in ${SOAK_WRAPPING:-bare wrapped}; do
        settings="weft.hardware=$hardware;log.level=${SOAK_LOG:-error}"
        [ "$wrapping" = bare ] || settings="$settings;$wrapped"
        # shellcheck disable=SC2086 # a list of files
        set -- "$top_builddir/tests/soak/soak" "${SOAK_SECONDS:-1}" "$seed" ${SOAK_HOSTS:-}
        case $hardware in *hw_efa*)
            [ -e "$modules/hw_efa.la" ] || continue
            set -- "$WEFT" efasim --device "reorder=yes,rnr_percent=2,seed=$seed,memlock_kib=16384" \
                -- "$@"
            # The workers give up root's powers, and could not join a fabric that kept them.
            [ "$(id -u)" != 0 ] || set -- setpriv --bounding-set=-all --inh-caps=-all "$@"
            ;;
        esac
        echo "$hardware, $wrapping, seed $seed"
        WEFT_SET="$WEFT_SET;$settings" "$@" || fail "the soak over $hardware, $wrapping, seed $seed"
        seed=$((seed + 1))
    done
done
