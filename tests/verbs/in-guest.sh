#!/bin/sh
# hw_verbs across the guest's two devices. `make check-verbs` starts the guest and runs this.
# Usage: in-guest.sh [PART]...
set -eu
# shellcheck source=tests/provider/lib.sh
. "${top_srcdir:?}/tests/provider/lib.sh"
[ -e /dev/command ] || fail "this runs only in tests/verbs/guest"
export WEFT_IN_GUEST=yes
# Under emulation, libtool's wrapper would take seconds.
export WEFT="${top_builddir:?}/tools/weft/.libs/weft" LD_LIBRARY_PATH="$top_builddir/framework/.libs"
# An emulated device is slow to acknowledge when the host is busy.
base_settings="$base_settings;hw_verbs.ack_timeout=2s"
across='--set weft.hardware=hw_verbs --set hw_verbs.device=rxe0 --peer-set hw_verbs.device=rxe1'

# verified OPERATION ROUTE SIZE [PREFIX]...
verified() {
    operation=$1 route=$2 size=$3
    shift 3
    # shellcheck disable=SC2086 # a list of options
    expect_status 0 "$@" "$WEFT" perf $across --verify --json --count 6 --window 4 --test stream \
        --op "$operation" --route "$route" --size "$size"
    expect_text out '"hardware": "hw_verbs", "verified": true'
    expect_text out '"fallbacks": []'
    grep -qE "\"routes\": \\{\"$route\": [0-9]+\\}" out || fail "not $route alone: $(cat out)"
}

info() {
    expect_status 0 "$WEFT" info --config "$top_srcdir/etc/verbs.ini" --set hw_verbs.device=rxe1
    expect_text out 'rxe1:1, RoCE, address 10.77.0.2, GID ::ffff:10.77.0.2'
    expect_status 2 "$WEFT" conform hw_verbs --set hw_verbs.device=rxe0:2
    expect_text err 'rxe1 is not in hw_verbs.device'
}

conformance() {
    # shellcheck disable=SC2086 # a list of options
    "$WEFT" conform hw_verbs $across --quick --timeout 60s
}

routes() {
    verified send eager 1001
    verified send medium 40001
    verified send longcts 300001
    verified send longread 300001
    verified send runt 1000001
    verified send split 1000001
    verified write write_eager 1001
    verified write write_longcts 300001
    verified write write_longread 300001
    verified write write_direct 300001
    verified write-data write_direct 1001
    verified read read_short 1001
    verified read read_longcts 300001
    verified read read_direct 9000001 # more than one request carries
    verified atomic atomic 8
}

# A filter that matches nothing is no error to Criterion.
suites() {
    expect_status 0 "$top_builddir/tests/verbs/module" --filter "$1/*"
    grep 'Tested: [1-9]' err
}

module() {
    suites '!(rails)'
}

mpi() {
    cp "$top_builddir/tests/verbs/exercise" .
    configure "weft.hardware=hw_verbs"
    expect_status 0 open_mpi -n 1 env WEFT_SET="$WEFT_SET;hw_verbs.device=rxe0" ./exercise messages : \
        -n 1 env WEFT_SET="$WEFT_SET;hw_verbs.device=rxe1" ./exercise messages
    expect_text out 'messages: passed on 2 ranks'
    expect_carried 2 1000000
    expect_every '(.hardware | keys == ["hw_verbs"]) and .routes.longread > 0'
}

# A second pair of devices, in a subnet of its own, for as long as the test runs.
rails() {
    for end in 2 3; do
        ip link add veth$end mtu 9000 type veth peer name cable$end mtu 9000
        ip link set cable$end master switch up
        ip address add 10.77.1.$((end + 1))/24 dev veth$end
        ip link set veth$end up
        rdma link add rxe$end type rxe netdev veth$end
    done
    suites rails
    for end in 2 3; do rdma link delete rxe$end; done
}

# Only on request. The variables of soak.sh apply.
soak() {
    env -u WEFT_STATS SOAK_HARDWARE=hw_verbs SOAK_SECONDS="${SOAK_SECONDS:-30}" \
        "$top_srcdir/tests/soak/soak.sh"
}

# Root is exempt from the limit on locked memory unless it gives up that right.
limits() {
    limited='setpriv --bounding-set -ipc_lock prlimit'
    # shellcheck disable=SC2086 # a command
    verified send longread 300001 $limited --memlock=8388608
    # shellcheck disable=SC2086
    expect_status 0 $limited --memlock=65536 "$WEFT" info --set weft.hardware=hw_verbs
    expect_text out 'remedy: past it endpoints cannot open'
}

# Last, since it takes the IPv4 addresses away.
addresses() {
    ip -4 address flush veth0
    ip -4 address flush veth1
    "$WEFT" info >out 2>&1 || true
    tr -s ' \n' ' ' <out >flat
    expect_text flat 'rxe0:1 has no IP address'
    ip address add fd77::1/64 dev veth0 nodad
    # shellcheck disable=SC2086 # a list of options
    expect_status 0 "$WEFT" perf --set weft.hardware=hw_verbs --verify --json --count 6 --size 100K
    expect_text out '"hardware": "hw_verbs", "verified": true'
}

[ $# -gt 0 ] || set -- info conformance routes module mpi rails limits addresses
for name; do
    configure >/dev/null
    echo "== $name, $(cut -d . -f 1 /proc/uptime) s after the boot"
    "$name"
done
echo "== passed, $(cut -d . -f 1 /proc/uptime) s after the boot"
