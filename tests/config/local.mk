TOY_LDFLAGS = $(MODULE_LDFLAGS) -rpath /nowhere

check_LTLIBRARIES += \
	tests/config/hw_toy.la \
	tests/config/hw_toy_reader.la \
	tests/config/proto_spare.la \
	tests/config/proto_toy.la
tests_config_hw_toy_la_LDFLAGS = $(TOY_LDFLAGS)
tests_config_hw_toy_la_LIBADD = $(LIBWEFT)
tests_config_hw_toy_reader_la_SOURCES = tests/config/hw_toy.c
tests_config_hw_toy_reader_la_CPPFLAGS = $(AM_CPPFLAGS) \
	-DTOY_NAME='"hw_toy_reader"' -DTOY_CAPABILITIES=WEFT_HW_READ
tests_config_hw_toy_reader_la_LDFLAGS = $(TOY_LDFLAGS)
tests_config_hw_toy_reader_la_LIBADD = $(LIBWEFT)
tests_config_proto_spare_la_LDFLAGS = $(TOY_LDFLAGS)
tests_config_proto_spare_la_LIBADD = $(LIBWEFT)
tests_config_proto_toy_la_LDFLAGS = $(TOY_LDFLAGS)
tests_config_proto_toy_la_LIBADD = $(LIBWEFT)

if HAVE_CRITERION
check_PROGRAMS += tests/config/config
TESTS += tests/config/config
tests_config_config_CFLAGS = $(HARNESS_CFLAGS)
tests_config_config_LDADD = $(HARNESS_LIBS)
tests_config_config_LDFLAGS = -no-install
tests_config_config_SOURCES = \
	tests/config/follow.c \
	tests/config/observe.c \
	tests/config/routes.c \
	tests/config/sources.c \
	tests/config/syntax.c \
	tests/config/toys.c tests/config/toys.h
endif

TESTS += tests/config/broken-modules.sh tests/config/includes.sh
EXTRA_DIST += tests/config/broken-modules.sh tests/config/includes.sh
