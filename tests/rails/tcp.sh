#!/bin/sh
# shellcheck source=tests/support/netns.sh
. "${top_srcdir:?}/tests/support/netns.sh"
netns_isolate "$0" "$@"
WEFT_TEST_HARDWARE=hw_tcp exec "${top_builddir:?}/tests/rails/tcp" "$@"
