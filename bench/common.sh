# shellcheck shell=bash
# What the benchmark scripts share.

die() {
    echo "bench/${0##*/}: $1" >&2
    exit "${2:-1}"
}

# locate_weft DIR: sets `library` and `provider` to the directories that hold them, in a build tree
# or an installation.
# shellcheck disable=SC2034
locate_weft() {
    local top
    top=$(realpath -m -- "$1")
    if [ -e "$top/framework/.libs/libweft.so" ]; then
        library=$top/framework/.libs provider=$top/provider/.libs
    elif [ -e "$top/lib/libweft.so" ]; then
        library=$top/lib provider=$top/lib/libfabric
    else
        die "$1 is neither a build tree nor an installation of Weft" 2
    fi
}

# Starts the script again with only loopback, if the system allows it. That sets BENCH_ISOLATED.
isolate() {
    local flags=-n
    [ "$(id -u)" = 0 ] || flags=-rn
    PATH=$PATH:/usr/sbin:/sbin
    if [ -n "${BENCH_ISOLATED-}" ]; then
        ip link set lo up
        # Weft asks for reno within a host, so its peers get the same.
        echo reno >/proc/sys/net/ipv4/tcp_congestion_control
    elif unshare "$flags" ip link set lo up 2>/dev/null; then
        BENCH_ISOLATED=yes exec unshare "$flags" "$0" "$@"
    fi
}

# Turns "stream:64K" into "stream:65536".
in_bytes() {
    local cell
    for cell in "$@"; do
        echo "${cell%:*}:$(numfmt --from=iec "${cell#*:}")"
    done
}

record() {
    local IFS=$'\t'
    echo "$*" >>"${results:?}"
}
