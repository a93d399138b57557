#!/bin/sh
# A new filter works and stacks, conform finds the faults of filters, and the tools show them.
# shellcheck source=tests/modules/common.sh
. "${top_srcdir:?}/tests/modules/common.sh"

new_module filter_lab --kind filter
perf --config filter_lab/weft.ini --size 8,1000001
expect_status 0 weft explain --config filter_lab/weft.ini --hardware hw_shm --op send --size 1M
expect_text out "filter_lab must see every byte"
expect_status 0 weft info --config filter_lab/weft.ini
expect_text out "Checks the length of every packet"

# Filters are undone in reverse, and the order is part of what peers agree on.
new_module filter_turn
sed -i 's/htole32(/~&/; s/le32toh(trailer) !=/~&/' filter_turn/filter_turn.c
expect_status 0 make -C filter_turn
set -- --set "weft.module_path=$PWD/filter_lab:$PWD/filter_turn"
perf "$@" --set weft.filters=filter_lab,filter_shape,filter_turn --size 8,100001
printf '[weft]\nfilters = filter_lab, filter_turn\n' >straight.ini
printf '[weft]\nfilters = filter_turn, filter_lab\n' >turned.ini
expect_status 1 weft explain "$@" --config straight.ini --peer-config turned.ini
expect_text err "the two cannot talk"

# breaks PROMISE SED-SCRIPT
breaks() {
    rm -rf faulty && mkdir faulty && cp filter_lab/Makefile faulty
    sed "$2" filter_lab/filter_lab.c >faulty/filter_lab.c
    expect_status 0 make -C faulty CFLAGS="$CFLAGS -w"
    expect_status 1 weft conform ./faulty/filter_lab.so --quick --promise "$1" --timeout 5s
    expect_text err "broke the promise \"$1\""
}
breaks sizes 's/overhead = TRAILER_SIZE/overhead = 2/'
breaks stumps 's/return .*too short.*/__builtin_trap();/'
breaks alone 's/WEFT_FILTER_EVERY_BYTE/WEFT_FILTER_LOCAL/; /overhead =/d
    s/^{$/{ packet->bytes[0] ^= 1; return WEFT_OK;/'

expect_status 2 weft check --set weft.protocols=filter_shape
expect_text err "filter_shape is a filter; list it in weft.filters"
expect_status 2 weft check --set weft.filters=hw_shm
expect_text err "hw_shm is hardware; list it in weft.hardware"

mkdir tutorial && cd tutorial || exit
follow_tutorial filters.md
expect_text out "filter_lab kept every promise"
