#!/bin/sh
WEFT_TEST_HARDWARE=hw_sim exec "${top_builddir:?}/tests/suite/suite" "$@"
