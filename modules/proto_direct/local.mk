module_LTLIBRARIES += modules/proto_direct.la
modules_proto_direct_la_LDFLAGS = $(MODULE_LDFLAGS)
modules_proto_direct_la_LIBADD = $(LIBWEFT)
modules_proto_direct_la_SOURCES = modules/proto_direct/proto_direct.c
