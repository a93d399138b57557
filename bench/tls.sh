#!/bin/sh
# hw_tcp with TLS beside a bare OpenSSL stream, over loopback: medians of 7 turns each, in MB/s.
# From the build directory:  ../bench/tls.sh
set -eu
[ -x bench/tls_stream ] || { echo "run this in a build directory with OpenSSL" >&2 && exit 2; }
export WEFT_SET='weft.hardware=hw_tcp;hw_tcp.interface=lo;hw_tcp.tls=yes'

median() {
    echo "$1" | tr ' ' '\n' | grep . | sort -n | sed -n 4p
}

printf '%9s %9s %9s %7s\n' bytes OpenSSL Weft ratio
for size in 65536 1048576 4194304; do
    count=$((1024 * 1024 * 1024 / size)) bare='' weft=''
    for _ in 1 2 3 4 5 6 7; do
        bare="$bare $(bench/tls_stream $size $count)"
        weft="$weft $(tools/weft/weft perf --test stream --size $size --count $count --json |
            jq ".bytes_per_s / 1e6")"
    done
    echo "$size $(median "$bare") $(median "$weft")" |
        awk '{ printf "%9d %9d %9d %7.2f\n", $1, $2, $3, $3 / $2 }'
done
