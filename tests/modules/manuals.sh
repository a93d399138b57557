#!/bin/sh
# The tutorial's commands and code work as printed, and so does the man page's example.
# shellcheck source=tests/modules/common.sh
. "${top_srcdir:?}/tests/modules/common.sh"

# Blocks of sh are run. A block of C goes into the file that its first line names.
awk '
    /^```/ { if (block == "c") print "END_OF_FILE"; block = substr($0, 4); first = 1; next }
    block == "c" && first { print "cat >" $2 " <<\"END_OF_FILE\"" }
    block == "c" || block == "sh" { print; first = 0 }
' "$top_srcdir/docs/write-a-module.md" >tutorial.sh
expect_status 0 timeout 300 sh -e tutorial.sh
for module in proto_lab proto_sum hw_lab; do
    expect_text out "$module kept every promise"
done
expect_text out caught
expect_text err 'proto_sum broke the promise'

sed -n '/^\.EX/,/^\.EE/{/^\./d; s/\\-/-/g; p}' "$top_srcdir/man/weft.7" >hello.c
# shellcheck disable=SC2046,SC2086 # these are lists of words
expect_status 0 ${CC:-cc} -Wall $CFLAGS hello.c -o hello $(pkg-config --cflags --libs weft)
expect_status 0 timeout 60 ./hello
expect_text out hello
