# The libfabric provider. libfabric loads any file whose name ends in "fi.so".

if HAVE_LIBFABRIC
providerdir = $(libdir)/libfabric
provider_LTLIBRARIES = provider/libweft-fi.la

provider_libweft_fi_la_SOURCES = \
	provider/endpoint.h provider/guard.h provider/provider.h \
	provider/atomic.c provider/av.c provider/counter.c provider/cq.c provider/domain.c \
	provider/efa_variables.c provider/endpoint.c provider/eq.c provider/guard.c provider/hosts.c \
	provider/info.c provider/message.c provider/peers.c provider/post.c provider/provider.c \
	provider/region.c provider/rma.c provider/sink.c provider/wait.c provider/watch.c
provider_libweft_fi_la_CPPFLAGS = $(AM_CPPFLAGS) $(LIBFABRIC_CFLAGS)
# libfabric unloads its providers at exit, even if the application has left a domain open.
provider_libweft_fi_la_LDFLAGS = $(MODULE_LDFLAGS) -Wl,-z,nodelete
provider_libweft_fi_la_LIBADD = $(LIBWEFT) $(LIBKIT) $(LIBFABRIC_LIBS)

# Installing relinks the provider against the installed library. Naming the target through a
# variable keeps automake's own recipe for it.
install_provider = install-providerLTLIBRARIES
$(install_provider): install-libLTLIBRARIES
endif
