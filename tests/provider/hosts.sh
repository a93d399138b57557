#!/bin/sh
# A job on two hosts, made of network namespaces, with two ranks on each.
set -eu
# shellcheck source=tests/support/netns.sh
. "${top_srcdir:?}/tests/support/netns.sh"
netns_isolate "$0" "$@"
# shellcheck source=tests/provider/lib.sh
. "$top_srcdir/tests/provider/lib.sh"
use_two_hosts

# Shared memory is tried first, and fails for just the two ranks on the other host.
across_hosts() {
    configure ''
    exercise "$1" 4 messages collectives windows
    expect_every '.hardware | .hw_shm.passed_over == 2 and .hw_tcp.passed_over == 0'
    expect_every '.hardware | .hw_shm.reached >= 1 and .hw_tcp.reached == 2'
}

use_open_mpi
placement="--host 10.77.0.1:2,10.77.0.2:2 --mca plm_rsh_agent $scratch/remote_shell"
across_hosts open_mpi

if [ -n "${WEFT_CONDA_PREFIX:-}" ]; then
    use_mpich
    placement="-hosts 10.77.0.1:2,10.77.0.2:2 -launcher rsh -launcher-exec $scratch/remote_shell"
    across_hosts mpich
fi
