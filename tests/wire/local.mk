if HAVE_CRITERION
check_PROGRAMS += tests/wire/wire
TESTS += tests/wire/wire
tests_wire_wire_CFLAGS = $(HARNESS_CFLAGS)
tests_wire_wire_LDADD = $(HARNESS_LIBS)
tests_wire_wire_LDFLAGS = -no-install
tests_wire_wire_SOURCES = \
	tests/wire/captures.c tests/wire/captures.h \
	tests/wire/damage.c \
	tests/wire/decoding.c
endif

EXTRA_DIST += tests/wire/efa-v4-packets.txt
