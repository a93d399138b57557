#!/bin/sh
# weft run with srun, under a Slurm of one node that has only loopback. It needs root and Debian's
# slurmctld, slurmd and slurm-client, so it is a stage of .ci/run and not part of `make check`.
set -eu
# shellcheck source=tests/support/netns.sh
. "${top_srcdir:?}/tests/support/netns.sh"
netns_isolate "$0" "$@"
# shellcheck source=tests/provider/lib.sh
. "$top_srcdir/tests/provider/lib.sh"
unset FI_PROVIDER_PATH WEFT_STATS
need slurmctld slurmd srun

export SLURM_CONF="$scratch/slurm.conf"
mkdir state spool
cat >slurm.conf <<CONFIGURATION
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SlurmdParameters=config_overrides
StateSaveLocation=$scratch/state
SlurmdSpoolDir=$scratch/spool
SlurmctldPidFile=$scratch/slurmctld.pid
SlurmdPidFile=$scratch/slurmd.pid
TmpFS=$scratch
NodeName=$(hostname -s) NodeAddr=127.0.0.1 CPUs=2
PartitionName=all Nodes=ALL Default=YES
CONFIGURATION
# Slurm resolves addresses only on a host that has one besides 127.0.0.1.
ip address add 127.0.0.2/8 dev lo
timeout $patience slurmctld -D >slurmctld.log 2>&1 &
controller=$!
timeout $patience slurmd -D >slurmd.log 2>&1 &
node=$!
trap 'kill $controller $node; wait; rm -rf "$scratch"' EXIT

# carries PMI [OPTION]...
carries() {
    pmi=$1
    shift
    expect_status 0 timeout 60 "$WEFT" run --set log.level=info "$@" -- \
        srun --mpi="$pmi" -n 2 "$(command -v "$sanitized")" ./exercise messages windows
    expect_text out "windows: passed on 2 ranks"
    expect_text err "for 2 ranks on 1 host."
    expect_text err "is in use"
    ! grep "carried 0 " err || fail "nothing was carried"
}

expect_status 0 timeout 60 "$WEFT" run -- srun -n 2 "${top_builddir:?}/tests/cli/talker" </dev/null
expect_text err "Weft carried 8 operations, 2.0 MiB, for 2 ranks on 1 host."

use_open_mpi
OMPI_MCA_mpi_yield_when_idle=1 carries pmix

[ -n "${WEFT_CONDA_PREFIX:-}" ] || exit 0
use_mpich
# As within a job of `sbatch --export=NONE`.
SLURM_EXPORT_ENV=NONE carries pmi2 --all-traffic
