#!/bin/sh
# weft conform can fail: each module here is a working one with one line spoilt.
# shellcheck source=tests/modules/common.sh
. "${top_srcdir:?}/tests/modules/common.sh"

# breaks MODULE PROMISE COMPLAINT SED-SCRIPT
breaks() {
    rm -rf "$1"
    expect_status 0 weft new-module "$1"
    sed "$4" "$1/$1.c" >spoilt.c
    cmp -s spoilt.c "$1/$1.c" && fail "the template has changed, so this does nothing: $4"
    mv spoilt.c "$1/$1.c"
    expect_status 0 make -C "$1" CFLAGS="$CFLAGS -O0 -w"
    # Only a stall has to wait for the time-out, so the others can afford a long one.
    case $3 in hung | never* | not\ woken | sender* | stuck* | nobody*) patience=3s ;; *) patience=30s ;; esac
    expect_status 1 timeout 120 weft conform "$1/$1.so" --promise "$2" --timeout $patience
    expect_text err "$1 broke the promise \"$2\" with seed"
    expect_text err "$3"
    grep While err
}

breaks proto_lab sizes 'byte' 's/weft_op_store(op, packet->offset/weft_op_store(op, 0/'
breaks proto_lab sizes 'carried nothing' 's/\.priority = 100,/.features = 1ULL << 40,/'
breaks proto_lab sizes 'crashed' 's/uint64_t granted = packet->own\[0\];/&abort();/'
breaks proto_lab sizes 'ended the process' 's/uint64_t granted = packet->own\[0\];/&exit(0);/'
breaks proto_lab sizes 'hung' 's/op->done += sent;/op->done += type == DATA ? 0 : sent; while (type == DATA);/'
breaks proto_lab delivery 'had not arrived' '/WEFT_PACKET_RECEIPT/d'
breaks proto_lab truncation 'never completed' 's/if (left == 0)/if (left == 0 \&\& op->capacity >= op->length)/'
breaks proto_lab leaks 'stayed allocated' 's/free(self->state);//'
breaks proto_lab garbage 'crashed' 's/return weft_fail(WEFT_ERR_PROTOCOL.*/abort();/'

# This one works until packets overtake each other, and its seed shows the same fault again.
breaks proto_lab faults 'was wrong' 's/weft_op_store(op, packet->offset/weft_op_store(op, op->done/'
mv err first
expect_status 1 sh -c "$(tail -n 1 first)"
cmp first err || fail "the seed did not replay"
expect_status 0 weft conform proto_lab --promise sizes

breaks hw_lab sizes 'byte' 's/memcpy(frame->bytes, request->local, carried)/memset(frame->bytes, 1, carried)/'
breaks hw_lab pressure 'never completed' 's/return has_room(link->state) ?/return true ?/; /shutdown(/s/.*/;/'
# It holds each packet back until the next, or until the next progress.
breaks hw_lab sent 'sender was away' 's/^    send_frame(link->state, &station->reserved, length);/    held = link; held_length = length;/
    s/? station->reserved.bytes :/\&\& let_go(link->port) == WEFT_DONE &/
    s/^    \.commit = commit,/&.flush = let_go,/
    s/^static void \*reserve/static struct weft_link *held; static size_t held_length;\
static int let_go(struct weft_port *port) {\
    if (held \&\& held->port == port) send_frame(held->state, \&((struct station *)port->state)->reserved, held_length), held = NULL;\
    return WEFT_DONE;\
}\n&/'
breaks hw_lab deadlock 'stuck behind' 's/^    length -= HEADER_SIZE;/& static int taken; if (length > 9000 \&\& ++taken > 60) return false;/'
breaks hw_lab pauses 'not ok' 's/^    return switchboard_call(/    called_ns = weft_now_ns(link->port->device->module);\n&/
    s/^#define BATCH.*/&\nstatic uint64_t called_ns;/
    s/^    if (happened & EPOLLOUT)/    if (called_ns \&\& events_now_ns(line->watch.events) - called_ns > 150000000)\
        weft_link_fail(line->link, WEFT_ERR_PEER_DEAD, 0, "too long");\n    called_ns = 0;\n&/'
breaks hw_lab links 'not ok' 's/WEFT_ERR_LINK_DOWN, 0, "the peer hung up"/WEFT_ERR_PEER_DEAD, 0, "the peer hung up"/'
# It goes on with a peer's old connection, and takes no notice of the next.
breaks hw_lab restart 'nobody was told' '/"the peer hung up"/d'
breaks hw_lab company 'crashed' 's/if (link->locator_length != LOCATOR_SIZE)/if (link->identity->connid == link->port->identity->connid) __builtin_trap(); &/'
breaks hw_lab absence 'never completed' 's/return \(switchboard_call(.*)\);/return \1 == WEFT_DONE ? WEFT_DONE : WEFT_POSTED;/'
breaks hw_lab processes 'not woken' 's/^    \.commit = commit,/&.arm = oversleep,/
    s/^static int open_device/static int oversleep(struct weft_port *port) { return poll(NULL, 0, 4000); }\n&/'
breaks hw_lab processes 'never noticed' '/"the peer hung up"/d'
breaks hw_lab leaks 'descriptors stayed open' 's/^    port->locator_length = LOCATOR_SIZE;/& epoll_create1(0);/'
