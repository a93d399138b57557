module_LTLIBRARIES += modules/hw_tcp.la
modules_hw_tcp_la_SOURCES = \
	modules/hw_tcp/accept.c \
	modules/hw_tcp/connection.c \
	modules/hw_tcp/delivery.c \
	modules/hw_tcp/dial.c \
	modules/hw_tcp/interfaces.c \
	modules/hw_tcp/interfaces.h \
	modules/hw_tcp/lazy.c \
	modules/hw_tcp/locator.c \
	modules/hw_tcp/locator.h \
	modules/hw_tcp/module.c \
	modules/hw_tcp/opening.c \
	modules/hw_tcp/outbox.c \
	modules/hw_tcp/port.c \
	modules/hw_tcp/rail.c \
	modules/hw_tcp/receive.c \
	modules/hw_tcp/send.c \
	modules/hw_tcp/socket.c \
	modules/hw_tcp/stream.h \
	modules/hw_tcp/tcp.h \
	modules/hw_tcp/tls.h \
	modules/hw_tcp/trail.c
if HAVE_OPENSSL
modules_hw_tcp_la_SOURCES += modules/hw_tcp/tls.c
else
modules_hw_tcp_la_SOURCES += modules/hw_tcp/no_tls.c
endif
modules_hw_tcp_la_CPPFLAGS = $(AM_CPPFLAGS) $(OPENSSL_CFLAGS)
modules_hw_tcp_la_LDFLAGS = $(MODULE_LDFLAGS)
modules_hw_tcp_la_LIBADD = $(LIBPORTKIT) $(LIBWEFT) $(OPENSSL_LIBS)
