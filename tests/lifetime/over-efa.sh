#!/bin/sh
# EFA does not report a death, so here it is the probes that find it.
WEFT_TEST_HARDWARE=hw_efa exec "${WEFT:?}" efasim -- "${top_builddir:?}/tests/lifetime/lifetime" "$@"
