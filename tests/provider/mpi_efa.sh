#!/bin/sh
# Open MPI on the software EFA device, and a job whose ranks use different providers.
set -eu
# shellcheck source=tests/provider/lib.sh
. "${top_srcdir:?}/tests/provider/lib.sh"
use_open_mpi
launcher="$WEFT efasim --"

configure weft.hardware=hw_efa
exercise open_mpi 4 messages collectives windows
expect_every '(.hardware | keys == ["hw_efa"]) and .routes.longread > 0'
