#!/bin/sh
# weft run with each MPI, on two hosts that are network namespaces.
set -eu
# shellcheck source=tests/support/netns.sh
. "${top_srcdir:?}/tests/support/netns.sh"
netns_isolate "$0" "$@"
# shellcheck source=tests/provider/lib.sh
. "$top_srcdir/tests/provider/lib.sh"
unset FI_PROVIDER_PATH WEFT_STATS WEFT_SET
netns_pair 10.77.0.1 10.77.0.2
netns_remote_shell remote_shell
echo 'hw_tcp.interface = eth0' >site.ini

# weft_run [OPTION]... -- COMMAND...: each rank must get the file and the settings.
weft_run() {
    rm -rf stats
    netns_run 10.77.0.1 timeout $patience "$WEFT" run --stats stats --config site.ini \
        --set 'weft.hardware=hw_shm, hw_tcp' --set log.level=info "$@"
}

# across_hosts LAUNCHER...
across_hosts() {
    echo "== $1"
    expect_status 0 weft_run -- "$@" -n 2 "$sanitized" "$scratch/exercise" messages windows
    expect_text out "windows: passed on 2 ranks"
    expect_text err "for 2 ranks on 2 hosts."
    ! grep -e ------ err || fail "the MPI complains: $(cat err)"
    [ "$(sed -n 's/^weft\[\([0-9]*\).* in use, with .*site.ini; hardware hw_shm, hw_tcp;.*/\1/p' err |
        sort -u | wc -l)" = 2 ] || fail "a rank lacks the settings: $(cat err)"
    WEFT_STATS=stats expect_some '.hardware.hw_tcp.routes.eager > 0'
}

# within_host LAUNCHER: of an MPI that has shared memory of its own.
within_host() {
    expect_status 0 weft_run -- "$@" -n 2 "$sanitized" "$scratch/exercise" messages
    expect_text err "keep a host's own traffic to themselves"
    expect_status 0 weft_run --all-traffic -- "$@" -n 2 "$sanitized" "$scratch/exercise" messages
    WEFT_STATS=stats expect_carried 2 1000000
}

# link_with INCLUDE_DIRECTORY LIBRARY
link_with() {
    build_exercise -I"$1" "$2" -Wl,-rpath,"${2%/*}" -Wl,--allow-shlib-undefined
}

open_mpi_options='--bind-to none --mca mpi_yield_when_idle 1 --host 10.77.0.1,10.77.0.2 -x HOME'

use_open_mpi
line="mpirun.openmpi $open_mpi_options --mca plm_rsh_agent $scratch/remote_shell"
# shellcheck disable=SC2086 # a list of words
across_hosts $line
WEFT_STATS=stats expect_carried 2 1000000
# In a script, the launcher and its version are out of sight.
printf '#!/bin/sh\nexec %s "$@"\n' "$line" >job.sh
chmod +x job.sh
across_hosts ./job.sh
expect_status 1 weft_run -- mpirun.openmpi --oversubscribe --mca pml ob1 --mca btl self,vader \
    --mca mpi_yield_when_idle 1 -n 2 ./exercise collectives
expect_text out "collectives: passed"
expect_text err "opened no Weft endpoint"

[ -n "${WEFT_CONDA_PREFIX:-}" ] || exit 0
use_mpich
across_hosts "$WEFT_CONDA_PREFIX/bin/mpiexec" -iface eth0 -hosts 10.77.0.1,10.77.0.2 \
    -launcher rsh -launcher-exec "$scratch/remote_shell"
within_host "$WEFT_CONDA_PREFIX/bin/mpiexec" -iface lo

prefix=$WEFT_CONDA_PREFIX/open-mpi-5
[ -d "$prefix" ] || missing "Open MPI 5, from scripts/conda-peers"
link_with "$prefix/include" "$prefix/lib/libmpi.so"
# shellcheck disable=SC2086 # a list of words
across_hosts "$prefix/bin/mpirun" $open_mpi_options --prtemca plm_ssh_agent "$scratch/remote_shell"
WEFT_STATS=stats expect_some '.routes.write_direct > 0'

# Intel MPI has MPICH's binary interface, and its runtime comes without headers.
export I_MPI_ROOT="$WEFT_CONDA_PREFIX/intel-mpi"
link_with "$WEFT_CONDA_PREFIX/include" "$I_MPI_ROOT/lib/libmpi.so.12"
export PATH="$I_MPI_ROOT/bin:$PATH" LD_LIBRARY_PATH="$I_MPI_ROOT/lib"
across_hosts mpirun -iface eth0 -hosts 10.77.0.1,10.77.0.2 -ppn 1 \
    -bootstrap rsh -bootstrap-exec "$scratch/remote_shell"
within_host mpirun -iface lo
