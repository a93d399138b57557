# shellcheck shell=sh
# These tests stand where a module's author does: outside the tree, with an installed Weft.
# shellcheck source=tests/support/lib.sh
. "${top_srcdir:?}/tests/support/lib.sh"

use_staged_install
enter_scratch
unset MAKEFLAGS MAKELEVEL
export CFLAGS="${CFLAGS:-} -Werror"

# new_module NAME [OPTION]...
new_module() {
    expect_status 0 weft new-module "$@"
    expect_status 0 make -C "$1"
}

# Runs a short verified benchmark, and leaves its JSON in the file out.
perf() {
    expect_status 0 timeout 60 weft perf --verify --json --count 20 "$@"
}

# carried_by ROUTE: every line of the file out shows this route alone.
carried_by() {
    if ! [ -s out ] || grep -qv "\"routes\": {\"$1\": [0-9]*}" out; then
        fail "not all on $1: $(cat out)"
    fi
}

# follow_tutorial PAGE
# Blocks of sh are run. A block of C goes into the file that its first line names.
follow_tutorial() {
    awk '
        /^```/ { if (block == "c") print "END_OF_FILE"; block = substr($0, 4); first = 1; next }
        block == "c" && first { print "cat >" $2 " <<\"END_OF_FILE\"" }
        block == "c" || block == "sh" { print; first = 0 }
    ' "$top_srcdir/docs/$1" >tutorial.sh
    expect_status 0 timeout 300 sh -e tutorial.sh
}
