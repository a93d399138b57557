module_LTLIBRARIES += modules/filter_shape.la
modules_filter_shape_la_SOURCES = modules/filter_shape/shape.c
modules_filter_shape_la_LDFLAGS = $(MODULE_LDFLAGS)
modules_filter_shape_la_LIBADD = $(LIBWEFT)
