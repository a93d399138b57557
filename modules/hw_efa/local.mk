EXTRA_DIST += docs/efa.md etc/efa.ini

if HAVE_EFA
module_LTLIBRARIES += modules/hw_efa.la
modules_hw_efa_la_CPPFLAGS = $(AM_CPPFLAGS) $(EFA_CFLAGS)
# rdma-core allocates in its constructors and never frees, so unloading it would leak.
modules_hw_efa_la_LDFLAGS = $(MODULE_LDFLAGS) -Wl,-z,nodelete
modules_hw_efa_la_LIBADD = $(LIBPORTKIT) $(LIBWEFT) $(EFA_LIBS)
modules_hw_efa_la_SOURCES = \
	modules/hw_efa/choice.c \
	modules/hw_efa/compat.h \
	modules/hw_efa/device.c \
	modules/hw_efa/efa.h \
	modules/hw_efa/host.c \
	modules/hw_efa/module.c \
	modules/hw_efa/peer.c \
	modules/hw_efa/poll.c \
	modules/hw_efa/port.c \
	modules/hw_efa/receive.c \
	modules/hw_efa/status.c \
	modules/hw_efa/transmit.c
endif
