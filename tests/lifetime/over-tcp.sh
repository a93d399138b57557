#!/bin/sh
# Blocks in malloc's cache for the thread count as in use, and would look like a leak.
export GLIBC_TUNABLES=glibc.malloc.tcache_count=0
WEFT_TEST_HARDWARE=hw_tcp exec "${top_builddir:?}/tests/lifetime/lifetime" "$@"
