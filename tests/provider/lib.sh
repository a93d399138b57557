# shellcheck shell=sh
# What the provider's scripts share. Sourcing it moves to a scratch directory.

# shellcheck source=tests/support/lib.sh
. "${top_srcdir:?}/tests/support/lib.sh"
enter_scratch

export FI_PROVIDER_PATH="${top_builddir:?}/provider/.libs" WEFT_STATS="$scratch/stats"
export TMPDIR="$scratch" OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
base_settings=$WEFT_SET
patience=240

# A program that was built without the provider's sanitizer has to load its runtime first.
# Put $sanitized before such a program. The MPIs' own leaks are not the subject here.
sanitized='env'
runtime=$(ldd "$FI_PROVIDER_PATH/libweft-fi.so" | awk '/lib(clang_rt\.)?[at]san/ { print $3 }')
if [ -n "$runtime" ]; then
    sanitized=$scratch/sanitized
    cat >"$sanitized" <<SCRIPT
#!/bin/sh
LD_PRELOAD="$runtime\${LD_PRELOAD:+:\$LD_PRELOAD}" ASAN_OPTIONS=detect_leaks=0 exec "\$@"
SCRIPT
    chmod +x "$sanitized"
fi

# A skip, but a failure in CI, where these tests must run.
missing() {
    [ "${CI:-}" != true ] || fail "this test needs $1"
    skip "this test needs $1"
}

need() {
    for program; do
        command -v "$program" >/dev/null || missing "the program $program"
    done
}

need_conda() {
    [ -n "${WEFT_CONDA_PREFIX:-}" ] || skip "set WEFT_CONDA_PREFIX to an environment with $1"
}

# configure SETTINGS: starts a job's record anew, with these settings on top of the tests' own.
configure() {
    echo "== ${1:-the default configuration}"
    WEFT_SET=$base_settings${1:+;$1}
    rm -rf "$WEFT_STATS"
    mkdir "$WEFT_STATS"
}

# total FILTER: the sum of a jq filter over the job's endpoints.
total() {
    cat "$WEFT_STATS"/* | jq -s "map($1) | add // 0"
}

# expect_every FILTER: a jq condition holds for each of the job's endpoints.
expect_every() {
    [ "$(total "if $1 then 0 else 1 end")" = 0 ] || fail "not always $1: $(cat "$WEFT_STATS"/*)"
}

# expect_some FILTER
expect_some() {
    [ "$(total "if $1 then 1 else 0 end")" != 0 ] || fail "never $1: $(cat "$WEFT_STATS"/*)"
}

# expect_carried ENDPOINTS BYTES: so many endpoints closed, and each sent and received that much.
expect_carried() {
    [ "$(total 1)" = "$1" ] || fail "$(total 1) endpoints wrote their counters, not $1"
    expect_every "(.route_bytes | add) >= $2 and .bytes_received >= $2"
}

# build_exercise FLAGS...: compiles ./exercise for one MPI.
build_exercise() {
    # shellcheck disable=SC2086 # CC may be several words
    ${CC:-cc} -O2 -pthread -o exercise "$top_srcdir"/tests/provider/mpi/*.c "$@" ||
        fail "the MPI program does not build"
}

use_open_mpi() {
    need jq mpirun.openmpi mpicc.openmpi
    # shellcheck disable=SC2046 # a list of flags
    build_exercise $(mpicc.openmpi --showme:compile) $(mpicc.openmpi --showme:link)
}

use_mpich() {
    need_conda MPICH
    need jq
    build_exercise -I"$WEFT_CONDA_PREFIX/include" "$WEFT_CONDA_PREFIX/lib/libmpi.so" \
        -Wl,-rpath,"$WEFT_CONDA_PREFIX/lib" -Wl,--allow-shlib-undefined
}

# The two command lines of docs/mpi.md. $launcher goes before them, and $interface carries the
# launcher's own traffic.
launcher='env'
interface=lo

# After netns_isolate: makes the hosts 10.77.0.1 and 10.77.0.2, and launches from the first.
use_two_hosts() {
    netns_pair 10.77.0.1 10.77.0.2
    netns_remote_shell remote_shell

    launcher='netns_run 10.77.0.1'
    interface=eth0
    base_settings=hw_tcp.interface=eth0
}

open_mpi() {
    $launcher timeout $patience mpirun.openmpi \
        --oversubscribe --bind-to none --mca mpi_yield_when_idle 1 \
        --mca oob_tcp_if_include $interface --mca btl self \
        --mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include weft --mca osc pt2pt \
        -x FI_PROVIDER_PATH -x FI_PROVIDER=weft -x WEFT_SET -x WEFT_STATS "$@"
}

mpich() {
    $launcher timeout $patience "$WEFT_CONDA_PREFIX/bin/mpiexec" -iface $interface \
        -genv MPIR_CVAR_CH4_NETMOD ofi -genv MPIR_CVAR_NOLOCAL 1 \
        -genv FI_PROVIDER weft -genv FI_PROVIDER_PATH "$FI_PROVIDER_PATH" "$@"
}

# exercise MPI RANKS PART...: runs the program with $placement, and requires that each part passed.
# Weft may print only lines that match $expected_notices.
placement='' expected_notices='falls back'
exercise() {
    mpi=$1 ranks=$2
    shift 2
    # shellcheck disable=SC2086 # a list of options
    expect_status 0 "$mpi" $placement -n "$ranks" "$sanitized" "$scratch/exercise" "$@"
    for part; do
        expect_text out "$part: passed on $ranks ranks"
    done
    expect_carried "$ranks" 1000000
    ! grep weft err | grep -Ev "$expected_notices" || fail "a job that went well had something to say"
}
