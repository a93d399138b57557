module_LTLIBRARIES += modules/proto_longread.la
modules_proto_longread_la_SOURCES = \
	modules/proto_longread/longread.c \
	modules/proto_longread/pull.c \
	modules/proto_longread/pull.h
modules_proto_longread_la_LDFLAGS = $(MODULE_LDFLAGS)
modules_proto_longread_la_LIBADD = $(LIBWEFT)
