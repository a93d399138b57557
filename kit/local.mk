# The module kit is linked into whoever uses it, so it has no ABI.

noinst_LTLIBRARIES += kit/libkit.la
kit_libkit_la_SOURCES = \
	kit/keyed.c \
	kit/pool.c

kitincludedir = $(pkgincludedir)/kit
kitinclude_HEADERS = \
	kit/include/weft/kit/keyed.h \
	kit/include/weft/kit/list.h \
	kit/include/weft/kit/pool.h
