#!/bin/sh
# The example programs do what they say, on shared memory and on TCP.
# shellcheck source=tests/perf/lib.sh
. "${top_srcdir:?}/tests/perf/lib.sh"
examples=${top_builddir:?}/examples

for hardware in hw_shm hw_tcp; do
    export WEFT_SET="hw_tcp.interface=lo;weft.hardware=$hardware"
    expect_status 0 timeout 60 "$examples/ping_pong"
    expect_text out "the ball was hit 2000 times"

    for length in 0 1048576 6300001; do
        head -c $length /dev/urandom >original
        start_server "$examples/send_file" receive copy
        expect_status 0 timeout 60 "$examples/send_file" send "$address" original
        expect_server 0
        cmp original copy || fail "the copy of $length bytes differs over $hardware"
    done
done

expect_status 1 timeout 60 "$examples/send_file" send "$address" original
expect_status 1 "$examples/send_file" send "$address" absent
expect_text err "absent: No such file"
