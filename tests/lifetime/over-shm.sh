#!/bin/sh
WEFT_TEST_HARDWARE=hw_shm exec "${top_builddir:?}/tests/lifetime/lifetime" "$@"
