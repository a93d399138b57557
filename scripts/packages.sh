# shellcheck shell=sh disable=SC2034
# Set-up shared by the other scripts. Expects $top, the source directory.

build_packages="build-essential autoconf automake libtool pkg-config libltdl-dev libinih-dev
    libjansson-dev libibverbs-dev librdmacm-dev libfabric-dev libssl-dev libxxhash-dev"
test_packages="libcriterion-dev liblz4-dev libfabric-bin openmpi-bin libopenmpi-dev hpcc
    python3-mpi4py iproute2 nftables jq valgrind strace procps abigail-tools"

# Installs those of the named Debian packages that are missing.
install_packages() {
    if ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian; make sure that it has the like of: $*" >&2
        return
    fi
    missing=
    for package; do
        dpkg-query -W -f '${Status}\n' "$package" 2>/dev/null | grep -q 'ok installed' ||
            missing="$missing $package"
    done
    [ -n "$missing" ] || return 0
    echo "Installing missing packages:$missing" >&2
    [ "$(id -u)" = 0 ] && as_root='env' || as_root='sudo'
    $as_root apt-get update -qq >&2
    # shellcheck disable=SC2086 # a list of names
    $as_root DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        $missing </dev/null >&2
}

# Runs a command, and shows its output only if it fails.
quietly() {
    output=$("$@" 2>&1) && return
    printf '%s\n' "$output" | tail -n 60 >&2
    return 1
}

# Builds in the directory $1. Configures it first, with the other arguments, if it is new or the
# installed packages have changed.
build_in() (
    directory=$1
    shift
    [ -f "$directory/Makefile" ] || echo "Building in $directory" >&2
    [ -x "${top:?}/configure" ] || quietly autoreconf -i "$top" || exit
    mkdir -p "$directory"
    cd "$directory" || exit
    if [ ! -f Makefile ]; then
        quietly "$top/configure" "$@" || exit
    elif [ -n "$(find /var/lib/dpkg/status -newer config.status 2>/dev/null)" ]; then
        quietly ./config.status --recheck || exit
    fi
    quietly make -j"$(nproc)"
)
