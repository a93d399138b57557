#!/bin/sh
# Open MPI on each kind of hardware, without registrations, and with a bad configuration.
set -eu
# shellcheck source=tests/provider/lib.sh
. "${top_srcdir:?}/tests/provider/lib.sh"
use_open_mpi

for hardware in hw_shm hw_tcp; do
    configure weft.hardware=$hardware
    exercise open_mpi 4 messages collectives windows
    expect_every ".hardware | keys == [\"$hardware\"]"
done

configure ''
exercise open_mpi 2 threads

configure 'memory.max_registrations=0'
exercise open_mpi 3 messages collectives
expect_some 'any(.fallbacks[]; .reason == "no_registration")'

configure 'route.eagre.priority=1'
open_mpi -n 2 "$sanitized" ./exercise messages >out 2>err && fail "a bad configuration ran"
"$WEFT" check 2>&1 | sed 's/^weft check: //' >message
expect_text message eagre
expect_text err "$(cat message)"
