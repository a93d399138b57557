#!/bin/sh
# weft new-module gives modules that work, under any name and in any company.
# shellcheck source=tests/modules/common.sh
. "${top_srcdir:?}/tests/modules/common.sh"
bundled=proto_eager,proto_longcts,proto_longread

# Its route carries every size, and falls back to a peer that lacks the module.
new_module proto_lab --kind protocol
perf --config proto_lab/weft.ini --size 0,1,4097,3000001
carried_by lab
perf --config proto_lab/weft.ini --test stream --size 100001 --peer-set weft.protocols=$bundled
carried_by longcts
expect_text out '"from": "lab", "to": "longcts", "reason": "peer_lacks"'

# It finds the installation that made it, with no help from the environment.
expect_status 0 env -u PKG_CONFIG_PATH make -B -C proto_lab

# Two modules, loaded in different orders, get different numbers on the two peers.
new_module proto_elaborate-2
expect_text proto_elaborate-2/proto_elaborate-2.c '"ELABORATE-2_OFFER"'
for route in lab elaborate-2; do
    for peer in proto_elaborate-2,$bundled,proto_lab proto_$route,$bundled; do
        perf --route $route --size 8,1000001 --test latency \
            --set "weft.module_path=$PWD/proto_lab:$PWD/proto_elaborate-2" \
            --set weft.protocols=proto_lab,$bundled,proto_elaborate-2 \
            --peer-set "weft.protocols=$peer"
        carried_by $route
        expect_text out '"fallbacks": []'
    done
done

# Another wire version is another module.
mkdir newer
cp proto_lab/proto_lab.c proto_lab/Makefile newer
sed -i 's/wire_version = 1/wire_version = 2/' newer/proto_lab.c
expect_status 0 make -C newer
perf --config proto_lab/weft.ini --size 8 --peer-set "weft.module_path=$PWD/newer"
carried_by eager

# New hardware carries a new protocol between two processes, and one-sided operations too.
new_module wire --kind hardware
perf --size 8,1000001 --set "weft.module_path=$PWD/proto_lab:$PWD/wire" \
    --set weft.hardware=wire --set weft.protocols=$bundled,proto_lab
carried_by lab
expect_text out '"hardware": "wire"'
perf --config wire/weft.ini --op read --size 1000001

expect_status 0 make -C wire install DESTDIR="$PWD/root"
[ -n "$(find root -path '*/weft/wire.so')" ] || fail "make install put nothing in place"

# Nothing is overwritten, and a refusal leaves nothing behind.
echo mine >proto_lab/proto_lab.c
expect_status 1 weft new-module proto_lab
expect_text proto_lab/proto_lab.c mine
mkdir empty && cd empty || exit
for name in '' ../up Proto_Lab proto_ proto_eager proto_medium proto_none hw_shm memory \
    proto_a_name_that_is_far_too_long; do
    expect_status 2 weft new-module "$name" --kind protocol
done
expect_status 2 weft new-module lab
expect_status 2 weft new-module lab --kind driver
expect_status 2 weft new-module
[ "$(echo *)" = "err out" ] || fail "left behind: $(echo *)"
