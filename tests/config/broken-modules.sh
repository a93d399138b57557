#!/bin/sh
# A module that cannot load or start gives an error with its path and the real cause.
set -eu
# shellcheck source=tests/support/lib.sh
. "${top_srcdir:?}/tests/support/lib.sh"
enter_scratch
toys=${top_builddir:?}/tests/config/.libs
export WEFT_SET="weft.module_path=$scratch:$toys; weft.hardware=hw_toy"

# refused PATH CAUSE
refused() {
    expect_status 2 "$WEFT" check --set "weft.protocols=proto_toy, $(basename "$1" .so)"
    expect_text err "$1"
    expect_text err "$2"
}

# library FILE SOURCE [FLAG]...
library() {
    file=$1
    printf '%s\n' "$2" >source.c
    shift 2
    # shellcheck disable=SC2086 # CC may be several words
    ${CC:-cc} -shared -fPIC -o "$file" source.c "$@"
}

calls_helper='void *helper(void); void *weft_module_entry(void) { return helper(); }'
library libgone.so 'void *helper(void) { return 0; }'
library proto_needy.so "$calls_helper" -L. -lgone
rm libgone.so
refused "$scratch/proto_needy.so" "libgone.so: cannot open shared object file"

library proto_unbound.so "$calls_helper" -Wl,-z,lazy
refused "$scratch/proto_unbound.so" "undefined symbol: helper"

library proto_mute.so '#include <stdlib.h>
__attribute__((constructor)) static void run(void) { if (getenv("NO_STRANGERS")) abort(); }'
refused "$scratch/proto_mute.so" "no entry point weft_module_entry"

seq 100 >proto_text.so
refused "$scratch/proto_text.so" "invalid ELF header"

head -c 5000 "$toys/proto_spare.so" >proto_half.so
refused "$scratch/proto_half.so" "cut short"

while read -r flaw cause; do
    export SPARE_FLAW="$flaw"
    refused "$toys/proto_spare.so" "$cause"
done <<'END'
null returns no descriptor
abi built for module ABI 2
no-size has a size of 0
later its weft_route uses fields that Weft
name calls itself "proto_other"
both exactly one of
hardware its hardware has no open_port()
default option tread has a bad default
taken packet type 70 is already taken by proto_toy
handshake packet type 9 is already taken by the core
private packet type 240 is already taken by the core
twice packet type 100 is already taken by its SPARE
outside field own lies outside
width field own has 2 bytes
overlap fields msg_id and own overlap
role needs a WEFT_FIELD_RECEIVER_OP
receive it has no receive()
own more than 4 fields of its own
route-taken the route name big is already taken by proto_toy
route-twice two routes named reserve
route-name the route name "a.b"
route-start it has no start()
route-kind spare cannot fall back to put
END

export SPARE_FLAW=start
expect_status 1 "$WEFT" perf --count 1 --size 8 --set weft.protocols=proto_toy,proto_spare
expect_text err "$toys/proto_spare.so"
expect_text err "the spare is flat"
unset SPARE_FLAW

# Broken modules that are optional or not listed stop nothing, and weft info explains them. It
# does not load a library that is no module.
expect_status 0 env NO_STRANGERS=1 "$WEFT" info --set 'weft.protocols=proto_toy, proto_text?'
tr -s ' \n' ' ' <out >flat
expect_text flat "invalid ELF header"
expect_text flat "libgone.so"

# The working directory is not searched, and a .la beside a module is not read.
cp "$toys/proto_spare.so" .
echo garbage >proto_spare.la
expect_status 2 env WEFT_SET= LD_LIBRARY_PATH=. LTDL_LIBRARY_PATH=. \
    "$WEFT" check --set weft.protocols=proto_spare
expect_text err 'unknown module "proto_spare"'
expect_status 0 "$WEFT" check --set weft.protocols=proto_spare
