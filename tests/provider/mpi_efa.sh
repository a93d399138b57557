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

configure weft.hardware=hw_efa
launcher="$WEFT efasim --device max_sq_wr=64,max_rq_wr=192 --"
expect_status 0 open_mpi -n 1 "$sanitized" ./exercise collectives : \
    -n 1 env OMPI_MCA_mtl_ofi_provider_include=efa FI_PROVIDER=efa FI_EFA_USE_HUGE_PAGE=0 \
    FI_EFA_ENABLE_SHM_TRANSFER=0 ./exercise collectives
expect_text out 'collectives: passed on 2 ranks'
expect_carried 1 1000000
