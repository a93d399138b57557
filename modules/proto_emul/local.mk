module_LTLIBRARIES += modules/proto_emul.la
modules_proto_emul_la_LDFLAGS = $(MODULE_LDFLAGS)
modules_proto_emul_la_LIBADD = $(LIBWEFT)
modules_proto_emul_la_SOURCES = \
	modules/proto_emul/atomic.c \
	modules/proto_emul/element.c \
	modules/proto_emul/element.h \
	modules/proto_emul/emul.h \
	modules/proto_emul/proto_emul.c \
	modules/proto_emul/read.c \
	modules/proto_emul/wide.c \
	modules/proto_emul/wide.h \
	modules/proto_emul/write.c
