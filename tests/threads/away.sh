#!/bin/sh
set -e
cd "${top_builddir:?}"
WEFT_TEST_HARDWARE=hw_shm tests/threads/away "$@"
WEFT_TEST_HARDWARE=hw_tcp tests/threads/away "$@"
# What it leaves open is its point.
ASAN_OPTIONS=detect_leaks=0 tests/threads/unload framework/.libs/libweft.so
