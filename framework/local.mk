lib_LTLIBRARIES += framework/libweft.la

pkginclude_HEADERS = \
	framework/include/weft/config.h \
	framework/include/weft/hardware.h \
	framework/include/weft/inspect.h \
	framework/include/weft/module.h \
	framework/include/weft/protocol.h \
	framework/include/weft/stats.h \
	framework/include/weft/status.h \
	framework/include/weft/weft.h
pkgconfig_DATA = framework/weft.pc

framework_libweft_la_CPPFLAGS = $(AM_CPPFLAGS) -I$(top_srcdir)/framework $(INIH_CFLAGS)
# Packing a struct's fields into vectors costs the message path more than it saves.
framework_libweft_la_CFLAGS = $(AM_CFLAGS) -fno-tree-slp-vectorize
framework_libweft_la_LDFLAGS = -version-info 0:0:0 -Wl,-z,now -Wl,-Bsymbolic-functions \
	-Wl,--version-script=$(top_srcdir)/framework/libweft.map
EXTRA_framework_libweft_la_DEPENDENCIES = framework/libweft.map
EXTRA_DIST += framework/libweft.map
framework_libweft_la_LIBADD = $(LIBKIT) $(INIH_LIBS) -lltdl
framework_libweft_la_SOURCES = \
	framework/base/bytes.c \
	framework/base/bytes.h \
	framework/base/siphash.c \
	framework/context.c \
	framework/context.h \
	framework/device.c \
	framework/endpoint/ep.c \
	framework/endpoint/ep.h \
	framework/endpoint/progress.c \
	framework/endpoint/wait.c \
	framework/module.c \
	framework/operation/buffer.c \
	framework/operation/match.c \
	framework/operation/match.h \
	framework/operation/message.c \
	framework/operation/op.c \
	framework/operation/op.h \
	framework/operation/order.c \
	framework/operation/plain.c \
	framework/operation/post.c \
	framework/operation/post.h \
	framework/operation/receive.c \
	framework/operation/report.c \
	framework/operation/send.c \
	framework/operation/store.c \
	framework/operation/transmit.c \
	framework/peer/handshake.c \
	framework/peer/lifetime.c \
	framework/peer/link.c \
	framework/peer/outbox.c \
	framework/peer/peer.c \
	framework/peer/peer.h \
	framework/routing/explain.c \
	framework/routing/plan.c \
	framework/routing/plan.h \
	framework/routing/roster.c \
	framework/routing/select.c \
	framework/routing/select.h \
	framework/routing/table.c \
	framework/routing/table.h \
	framework/status.c \
	framework/wire/address.c \
	framework/wire/address.h \
	framework/wire/core_types.c \
	framework/wire/describe.c \
	framework/wire/wire.c \
	framework/wire/wire.h

include framework/config/local.mk
include framework/memory/local.mk
include framework/observe/local.mk

# Modules are looked for in the directory "weft" beside the library. Give the build tree one too.
all-local: $(LIBWEFT)
	$(AM_V_at)test -L framework/.libs/weft || $(LN_S) ../../modules/.libs framework/.libs/weft
