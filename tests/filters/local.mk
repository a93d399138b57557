if HAVE_CRITERION
if HAVE_XXHASH
check_PROGRAMS += tests/filters/filters
TESTS += tests/filters/filters
tests_filters_filters_SOURCES = \
	tests/filters/agreement.c \
	tests/filters/damage.c \
	tests/filters/shape.c \
	tests/filters/support.c \
	tests/filters/support.h
tests_filters_filters_CFLAGS = $(HARNESS_CFLAGS)
tests_filters_filters_LDADD = $(HARNESS_LIBS)
tests_filters_filters_LDFLAGS = -no-install
endif
endif
