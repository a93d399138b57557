#!/bin/sh
# The tutorial's commands and code work as printed, and so does the man page's example.
# shellcheck source=tests/modules/common.sh
. "${top_srcdir:?}/tests/modules/common.sh"

follow_tutorial write-a-module.md
for module in proto_lab proto_sum hw_lab; do
    expect_text out "$module kept every promise"
done
expect_text out caught
expect_text err 'proto_sum broke the promise'
cat out err >printed
sed -n '/^  kept  /,/--seed [0-9]*$/p' "$top_srcdir/docs/write-a-module.md" >sample
expect_text sample BROKEN
grep -vxFf printed sample && fail "the page shows these lines, which were not printed"

sed -n '/^\.EX/,/^\.EE/{/^\./d; s/\\-/-/g; p}' "$top_srcdir/man/weft.7" >hello.c
# shellcheck disable=SC2046,SC2086 # these are lists of words
expect_status 0 ${CC:-cc} -Wall $CFLAGS hello.c -o hello $(pkg-config --cflags --libs weft)
expect_status 0 timeout 60 ./hello
expect_text out hello
