#!/bin/sh
# The direct tests again, with the same binaries under conda-forge's libfabric.
set -eu
# shellcheck source=tests/support/lib.sh
. "${top_srcdir:?}/tests/support/lib.sh"
[ -n "${WEFT_CONDA_PREFIX:-}" ] || skip "set WEFT_CONDA_PREFIX to an environment with libfabric 2"

export LD_LIBRARY_PATH="$WEFT_CONDA_PREFIX/lib" EXPECTED_LIBFABRIC_MAJOR=2
for program in direct drop_in; do
    [ ! -e "${top_builddir:?}/tests/provider/$program" ] || "$top_builddir/tests/provider/$program"
done
