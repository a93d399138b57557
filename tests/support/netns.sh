# shellcheck shell=sh
# Hosts for tests, made of network namespaces. Source this file and call netns_isolate first:
#
#   netns_isolate "$0" "$@"
#   netns_pair a b
#   netns_run a weft perf --listen
#
# The script then runs in namespaces of its own, so no packet reaches the machine's network and
# nothing outlives it.

# Ends the test for want of something: a skip, but a failure in CI, where these tests must run.
netns_unavailable() {
    echo "network namespace tests need $1" >&2
    [ "${CI:-}" = true ] && exit 1
    exit 77
}

# netns_isolate COMMAND...: runs the calling script again, cut off from the machine's network.
# NETNS_DIR is then a scratch directory that goes away with it.
netns_isolate() {
    PATH=$PATH:/usr/sbin:/sbin
    if [ -n "${NETNS_DIR:-}" ]; then
        mount -t tmpfs tmpfs "$NETNS_DIR" && ip link set lo up && return
        netns_unavailable "the right to mount a tmpfs"
    fi
    for netns_tool in ip nft nsenter unshare; do
        command -v $netns_tool >/dev/null || netns_unavailable "the program $netns_tool"
    done
    netns_flags=-mn
    [ "$(id -u)" = 0 ] || netns_flags=-rmn
    unshare $netns_flags ip link add type veth 2>/dev/null ||
        netns_unavailable "root or user namespaces, and veth"
    netns_dir=$(mktemp -d)
    netns_status=0
    NETNS_DIR=$netns_dir unshare $netns_flags "$@" || netns_status=$?
    rmdir "$netns_dir"
    exit $netns_status
}

# netns_run HOST COMMAND...
netns_run() (
    netns_exec "$@"
)

# As netns_run, in place of the shell: after `netns_exec a server &`, $! is the server itself.
netns_exec() {
    netns_file=$NETNS_DIR/$1
    shift
    exec nsenter --net="$netns_file" "$@"
}

# netns_host HOST: a host with only loopback. Its namespace is the file $NETNS_DIR/HOST.
netns_host() {
    touch "$NETNS_DIR/$1" &&
        unshare --net="$NETNS_DIR/$1" ip link set lo up
}

# netns_wire HOST ADDRESS/BITS HOST ADDRESS/BITS [INTERFACE]: a cable, by default on eth0.
netns_wire() {
    ip link add "${5:-eth0}" netns "$NETNS_DIR/$1" type veth \
        peer name "${5:-eth0}" netns "$NETNS_DIR/$3" &&
        netns_address "$1" "${5:-eth0}" "$2" &&
        netns_address "$3" "${5:-eth0}" "$4"
}

# netns_address HOST INTERFACE ADDRESS/BITS: adds an address that is usable at once.
netns_address() {
    case $3 in
    *:*) netns_run "$1" ip address add "$3" dev "$2" nodad ;;
    *) netns_run "$1" ip address add "$3" dev "$2" ;;
    esac && netns_run "$1" ip link set "$2" up
}

# netns_pair HOST HOST: two hosts, 10.77.0.1 and 10.77.0.2, on one cable.
netns_pair() {
    netns_host "$1" && netns_host "$2" && netns_wire "$1" 10.77.0.1/24 "$2" 10.77.0.2/24
}

# netns_rails HOST HOST COUNT: two hosts with so many cables. The one on ethN has 10.77.N.0/24.
netns_rails() {
    netns_host "$1" && netns_host "$2" || return
    for netns_n in $(seq 0 $(($3 - 1))); do
        netns_wire "$1" "10.77.$netns_n.1/24" "$2" "10.77.$netns_n.2/24" "eth$netns_n" || return
    done
}

# netns_plug SWITCH HOST INTERFACE ADDRESS/BITS: a cable to a host that only bridges.
netns_plug() {
    if [ ! -e "$NETNS_DIR/$1" ]; then
        netns_host "$1" && netns_run "$1" ip link add br0 up type bridge || return
    fi
    ip link add "$3" netns "$NETNS_DIR/$2" type veth peer name "$2$3" netns "$NETNS_DIR/$1" &&
        netns_run "$1" ip link set "$2$3" master br0 up &&
        netns_address "$2" "$3" "$4"
}

# netns_remote_shell FILE: writes a stand-in for ssh to hosts that are named by their address. The
# command gets another host name and none of the caller's environment.
netns_remote_shell() {
    cat >"$1" <<SCRIPT
#!/bin/sh
while [ "\${1#-}" != "\$1" ]; do shift; done
host=\$1
shift
exec nsenter --net="$NETNS_DIR/\$host" unshare --uts env -i PATH="$PATH" HOME="$PWD" \\
    TMPDIR="$PWD" sh -c "hostname host\${host##*.}; \$*"
SCRIPT
    chmod +x "$1"
}

# netns_drop HOST [MATCH]: silently drops the arriving packets that an nftables MATCH selects.
netns_drop() {
    netns_run "$1" nft -f - <<RULES
table inet faults {
    chain input {
        type filter hook input priority 0
        iifname != lo ${2:-} counter drop
    }
}
RULES
}

# netns_lose HOST PERCENT
netns_lose() {
    netns_drop "$1" "numgen random mod 100 < $2"
}

# netns_dropped HOST: prints how many packets were dropped so far.
netns_dropped() {
    netns_run "$1" nft list table inet faults | sed -n 's/.*counter packets \([0-9]*\).*/\1/p'
}

# netns_heal HOST: ends all dropping.
netns_heal() {
    netns_run "$1" nft flush ruleset
}
