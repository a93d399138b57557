module_LTLIBRARIES += modules/proto_blocks.la
modules_proto_blocks_la_LDFLAGS = $(MODULE_LDFLAGS)
modules_proto_blocks_la_LIBADD = $(LIBWEFT)
modules_proto_blocks_la_SOURCES = modules/proto_blocks/proto_blocks.c
