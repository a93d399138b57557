#!/bin/sh
# The shared suite, on a device that reorders and bounces.
WEFT_TEST_HARDWARE=hw_efa exec "${WEFT:?}" efasim --device reorder=yes,rnr_percent=10 -- \
    "${top_builddir:?}/tests/suite/suite" "$@"
