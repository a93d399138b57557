# The module kit is linked into whoever uses it, so it has no ABI. In this tree, $(LIBKIT) has the
# containers, and $(LIBPORTKIT) has those and what a hardware module's port needs.
LIBPORTKIT = kit/libportkit.la

noinst_LTLIBRARIES += kit/libkit.la kit/libportkit.la
kit_libkit_la_SOURCES = \
	kit/copy.c \
	kit/keyed.c \
	kit/lock.c \
	kit/pool.c
kit_libportkit_la_LIBADD = $(LIBKIT)
kit_libportkit_la_SOURCES = \
	kit/events.c \
	kit/greeter.c \
	kit/greeting.c \
	kit/listener.c \
	kit/nearby.c \
	kit/switchboard.c

lib_LIBRARIES = kit/libweft-kit.a
kit_libweft_kit_a_AR = $(AR) cr
kit_libweft_kit_a_CFLAGS = $(AM_CFLAGS) -fPIC
kit_libweft_kit_a_SOURCES = $(kit_libkit_la_SOURCES) $(kit_libportkit_la_SOURCES)

kitpkgconfigdir = $(pkgconfigdir)
kitpkgconfig_DATA = kit/weft-kit.pc

kitincludedir = $(pkgincludedir)/kit
kitinclude_HEADERS = \
	kit/include/weft/kit/copy.h \
	kit/include/weft/kit/descriptor.h \
	kit/include/weft/kit/events.h \
	kit/include/weft/kit/greeter.h \
	kit/include/weft/kit/greeting.h \
	kit/include/weft/kit/keyed.h \
	kit/include/weft/kit/list.h \
	kit/include/weft/kit/listener.h \
	kit/include/weft/kit/lock.h \
	kit/include/weft/kit/nearby.h \
	kit/include/weft/kit/pool.h \
	kit/include/weft/kit/switchboard.h
