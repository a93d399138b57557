lib_LTLIBRARIES += framework/libweft.la

pkginclude_HEADERS = \
	framework/include/weft/config.h \
	framework/include/weft/filter.h \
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
framework_libweft_la_LDFLAGS = -version-info 1:0:1 -Wl,-z,now -Wl,-Bsymbolic-functions \
	-Wl,--version-script=$(top_srcdir)/framework/libweft.map
EXTRA_framework_libweft_la_DEPENDENCIES = framework/libweft.map
EXTRA_DIST += framework/libweft.map
framework_libweft_la_LIBADD = $(LIBKIT) $(INIH_LIBS) -lltdl
framework_libweft_la_SOURCES =

# In the order of the layers: each calls only those before it. scripts/check-layers reads this.
include framework/base/local.mk
include framework/env/local.mk
include framework/config/local.mk
include framework/observe/local.mk
include framework/wire/local.mk
include framework/routing/local.mk
include framework/memory/local.mk
include framework/peer/local.mk
include framework/operation/local.mk
include framework/match/local.mk
include framework/engine/local.mk
include framework/api/local.mk

# Modules are looked for in the directory "weft" beside the library. Give the build tree one too.
all-local: $(LIBWEFT)
	$(AM_V_at)test -L framework/.libs/weft || $(LN_S) ../../modules/.libs framework/.libs/weft
