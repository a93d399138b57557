#!/bin/sh
# The shared suites again, with the progress thread on. For `make check-with-thread`.
set -e
usual=$WEFT_SET
export WEFT_SET="$usual;progress.thread=yes"
# Memory that the thread has freed into its own cache would count as in use.
export GLIBC_TUNABLES=glibc.malloc.tcache_count=0
for script in suite/over-shm.sh suite/over-tcp.sh lifetime/over-shm.sh lifetime/over-tcp.sh; do
    "${top_srcdir:?}/tests/$script"
done
if [ -e "${top_builddir:?}/modules/hw_efa.la" ]; then
    "$top_srcdir/tests/efa/suite-over-efa.sh"
    WEFT_SET=$usual WEFT_TEST_HARDWARE=hw_efa "${WEFT:?}" efasim -- "$top_builddir/tests/threads/away"
fi
