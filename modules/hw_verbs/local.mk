if HAVE_VERBS
module_LTLIBRARIES += modules/hw_verbs.la
modules_hw_verbs_la_CPPFLAGS = $(AM_CPPFLAGS) $(VERBS_CFLAGS)
# librdmacm keeps its devices open for the life of the process, so it must not be unloaded.
modules_hw_verbs_la_LDFLAGS = $(MODULE_LDFLAGS) -Wl,-z,nodelete
modules_hw_verbs_la_LIBADD = $(LIBWEFT) $(LIBPORTKIT) $(VERBS_LIBS)
modules_hw_verbs_la_SOURCES = \
	modules/hw_verbs/call.c \
	modules/hw_verbs/choose.c \
	modules/hw_verbs/connection.c \
	modules/hw_verbs/device.c \
	modules/hw_verbs/knock.h \
	modules/hw_verbs/locator.c \
	modules/hw_verbs/module.c \
	modules/hw_verbs/port.c \
	modules/hw_verbs/receive.c \
	modules/hw_verbs/send.c \
	modules/hw_verbs/verbs.h
endif
