#!/bin/sh
# MPICH, which brings libfabric 2.6 and uses the provider's one-sided operations too.
set -eu
# shellcheck source=tests/provider/lib.sh
. "${top_srcdir:?}/tests/provider/lib.sh"
use_mpich

configure weft.hardware=hw_shm
exercise mpich 3 messages collectives windows
expect_every '.routes.atomic > 0'

configure weft.hardware=hw_tcp
exercise mpich 2 messages collectives windows threads
expect_every '.routes | keys | any(startswith("write")) and any(startswith("read"))'
