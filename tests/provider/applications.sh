#!/bin/sh
# Debian's own builds of HPC Challenge and mpi4py.
set -eu
# shellcheck source=tests/provider/lib.sh
. "${top_srcdir:?}/tests/provider/lib.sh"
need jq mpirun.openmpi hpcc
/usr/bin/python3 -c 'import mpi4py' || missing "Debian's python3-mpi4py"

# The benchmark reads the first word of each line, after two lines of title. The sixth line is
# the size of the problem.
{
    printf '%s\n' title title unused 8 1 200 1 40 0 1 2 2 16.0
    printf '%s\n' 1 2 1 4 1 2 1 1 1 1 1 1 2 64 0 0 1 8 unused 0 0 0 0
} >hpccinf.txt
configure ''
expect_status 0 open_mpi -n 4 "$sanitized" hpcc
expect_text hpccoutf.txt CommWorldProcs=4
expect_text hpccoutf.txt Success=1
! grep FAILED hpccoutf.txt || fail "a part of hpcc failed"
expect_carried 4 1000000

configure ''
expect_status 0 open_mpi -n 4 "$sanitized" \
    /usr/bin/python3 -m mpi4py.bench ringtest -n 1048576 -l 10
expect_text out 'time for 10 loops'
expect_carried 4 10485760
