module_LTLIBRARIES += modules/proto_eager.la
modules_proto_eager_la_SOURCES = \
	modules/proto_eager/eager.c
modules_proto_eager_la_LDFLAGS = $(MODULE_LDFLAGS)
modules_proto_eager_la_LIBADD = $(LIBWEFT)
