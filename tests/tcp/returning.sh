#!/bin/sh
# shellcheck source=tests/support/netns.sh
. "${top_srcdir:?}/tests/support/netns.sh"
netns_isolate "$0" "$@"
exec "${top_builddir:?}/tests/tcp/returning" "$@"
