#!/bin/sh
# Ranks that compute between calls or have very much under way, under each MPI.
set -eu
# shellcheck source=tests/provider/lib.sh
. "${top_srcdir:?}/tests/provider/lib.sh"

expected_notices='falls back|memory.max_unexpected|have waited a minute'

absences() {
    configure "weft.hardware=hw_shm;progress.thread=no"
    exercise "$1" 2 computing eagerness overlap backlog multitudes
    configure "weft.hardware=hw_tcp;progress.thread=no"
    exercise "$1" 2 computing eagerness backlog
    configure weft.hardware=hw_tcp
    exercise "$1" 2 overlap messages
    # MPICH introduces some of its ranks to each other, but not the first and the fourth.
    for hardware in hw_shm hw_tcp; do
        configure "weft.hardware=$hardware;progress.thread=no"
        exercise "$1" 4 lateness messages
    done
}

use_open_mpi
absences open_mpi
if [ -n "${WEFT_CONDA_PREFIX:-}" ]; then
    use_mpich
    absences mpich
fi
