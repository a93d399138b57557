#!/bin/sh
# Ranks that compute between calls or have very much under way, under each MPI.
set -eu
# shellcheck source=tests/provider/lib.sh
. "${top_srcdir:?}/tests/provider/lib.sh"

absences() {
    configure "weft.hardware=hw_shm"
    exercise "$1" 2 computing eagerness messages
    configure "weft.hardware=hw_tcp"
    exercise "$1" 2 computing eagerness messages
}

use_open_mpi
absences open_mpi
if [ -n "${WEFT_CONDA_PREFIX:-}" ]; then
    use_mpich
    absences mpich
fi
