#!/bin/sh
# An MPI job that checks every byte, on two hosts, while faults.sh breaks its connections.
set -eu
# shellcheck source=tests/support/netns.sh
. "${top_srcdir:?}/tests/support/netns.sh"
netns_isolate "$0" "$@"
# shellcheck source=tests/provider/lib.sh
. "$top_srcdir/tests/provider/lib.sh"
use_two_hosts
use_open_mpi
placement="--host 10.77.0.1,10.77.0.2 --mca plm_rsh_agent $scratch/remote_shell"
settings='hw_tcp.ports=7000-7099;log.level=error'
[ -n "${FULL_PROOF:-}" ] || settings="$settings;hw_tcp.timeout=1s"
configure "$settings"

sh "$top_srcdir/tests/tcp/faults.sh" 10.77.0.1 10.77.0.2 "$scratch/over" &
# shellcheck disable=SC2086 # a list of options
expect_status 0 open_mpi $placement -n 2 "$sanitized" "$scratch/exercise" \
    --until "$scratch/over" messages collectives windows
wait $! || fail "the faults did not all happen"
expect_every '.reconnections > 0'
echo "$(grep -c 'windows: passed' out) passes through $(cat over); $(total .reconnections) reconnections"
