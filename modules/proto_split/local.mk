module_LTLIBRARIES += modules/proto_split.la
modules_proto_split_la_SOURCES = \
	modules/proto_split/split.c
modules_proto_split_la_LDFLAGS = $(MODULE_LDFLAGS)
modules_proto_split_la_LIBADD = $(LIBWEFT)
