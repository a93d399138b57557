#!/bin/sh
# Where compression wins: copies a file between two network namespaces over a rate-limited link,
# with and without examples/proto_lz4. From the build directory:  ../bench/lz4.sh [FILE]
# The default file is 32 MiB of this machine's C headers. Random bytes show the fallback's cost.
set -eu
source_dir=$(cd "$(dirname "$0")/.." && pwd)
send_file=$PWD/examples/send_file
[ -x "$send_file" ] || { echo "run this in the build directory, after make" >&2 && exit 2; }
# shellcheck source=tests/support/netns.sh
. "$source_dir/tests/support/netns.sh"
netns_isolate "$0" "$@"
work=$NETNS_DIR

${CC:-cc} -O2 -shared -fPIC -I"$source_dir/framework/include" -I"$source_dir/modules/include" \
    -o "$work/proto_lz4.so" "$source_dir/examples/proto_lz4/proto_lz4.c" \
    -Lframework/.libs -lweft -llz4
if [ $# -gt 0 ]; then
    cat "$1"
else
    find /usr/include -type f -exec cat {} + 2>/dev/null | head -c 32M
fi >"$work/file"
head -c "$(wc -c <"$work/file")" /dev/urandom >"$work/random"
netns_pair a b

# copy_ms FILE ENABLED
copy_ms() {
    export WEFT_SET="weft.hardware=hw_tcp;weft.module_path=$work;route.lz4.enabled=$2"
    WEFT_SET="$WEFT_SET;weft.protocols=proto_eager,proto_longcts,proto_longread,proto_lz4"
    WEFT_SET="$WEFT_SET;log.level=error"
    rm -f "$work/address" "$work/copy" && mkfifo "$work/address"
    netns_exec b timeout 120 "$send_file" receive "$work/copy" >"$work/address" &
    read -r address <"$work/address"
    began=$(date +%s%N)
    netns_run a timeout 120 "$send_file" send "$address" "$work/$1" >/dev/null && wait $! || return
    ended=$(date +%s%N)
    cmp "$work/$1" "$work/copy" >&2 && echo $(((ended - began) / 1000000))
}

printf '%-10s %-7s %9s %9s %9s\n' link data 'plain ms' 'lz4 ms' speed-up
for rate in 100mbit 1gbit 10gbit; do
    netns_run a tc qdisc replace dev eth0 root tbf rate $rate burst 256k latency 20ms
    for data in file random; do
        : >"$work/no" && : >"$work/yes"
        for enabled in no yes no yes no yes; do
            copy_ms $data $enabled >>"$work/$enabled"
        done
        plain=$(sort -n "$work/no" | sed -n 2p)
        lz4=$(sort -n "$work/yes" | sed -n 2p)
        echo "$rate $data $plain $lz4" |
            awk '{ printf "%-10s %-7s %9d %9d %9.2f\n", $1, $2, $3, $4, $3 / $4 }'
    done
done
