module_LTLIBRARIES += modules/proto_longcts.la
modules_proto_longcts_la_SOURCES = \
	modules/proto_longcts/longcts.c \
	modules/proto_longcts/stream.c \
	modules/proto_longcts/stream.h
modules_proto_longcts_la_LDFLAGS = $(MODULE_LDFLAGS)
modules_proto_longcts_la_LIBADD = $(LIBWEFT)
