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
framework_libweft_la_LDFLAGS = -version-info 0:0:0 -Wl,-z,now -Wl,-Bsymbolic-functions
framework_libweft_la_LIBADD = $(INIH_LIBS) -lltdl
framework_libweft_la_SOURCES = \
	framework/context.h \
	framework/status.c

include framework/config/local.mk
include framework/memory/local.mk
include framework/observe/local.mk

# Modules are looked for in the directory "weft" beside the library. Give the build tree one too.
all-local: $(LIBWEFT)
	$(AM_V_at)test -L framework/.libs/weft || $(LN_S) ../../modules/.libs framework/.libs/weft
