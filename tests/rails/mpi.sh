#!/bin/sh
# An MPI job that checks every byte, on two hosts with two cables.
set -eu
# shellcheck source=tests/support/netns.sh
. "${top_srcdir:?}/tests/support/netns.sh"
netns_isolate "$0" "$@"
# shellcheck source=tests/provider/lib.sh
. "$top_srcdir/tests/provider/lib.sh"
use_two_hosts
netns_wire 10.77.0.1 10.77.1.1/24 10.77.0.2 10.77.1.2/24 eth1
use_open_mpi
placement="--host 10.77.0.1,10.77.0.2 --mca plm_rsh_agent $scratch/remote_shell"
base_settings=hw_tcp.interface=auto
configure peer.stripe_min_size=64K

exercise open_mpi 2 messages collectives windows
expect_every '.hardware.hw_tcp.rails | length == 2 and all(.bytes_sent + .bytes_received > 0)'
expect_every '.hardware.hw_tcp.rails | all(.failures == 0)'
