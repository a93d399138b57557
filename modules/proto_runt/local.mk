module_LTLIBRARIES += modules/proto_runt.la
modules_proto_runt_la_SOURCES = \
	modules/proto_runt/runt.c
modules_proto_runt_la_LDFLAGS = $(MODULE_LDFLAGS)
modules_proto_runt_la_LIBADD = $(LIBWEFT)
