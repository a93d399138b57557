#!/bin/sh
WEFT_TEST_HARDWARE=hw_tcp exec "${top_builddir:?}/tests/tcp/loopback" "$@"
