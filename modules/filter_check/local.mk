if HAVE_XXHASH
module_LTLIBRARIES += modules/filter_check.la
modules_filter_check_la_SOURCES = modules/filter_check/check.c
modules_filter_check_la_CPPFLAGS = $(AM_CPPFLAGS) $(XXHASH_CFLAGS)
modules_filter_check_la_LDFLAGS = $(MODULE_LDFLAGS)
modules_filter_check_la_LIBADD = $(LIBWEFT) $(XXHASH_LIBS)
endif
