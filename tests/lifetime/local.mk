# One program, run once for each kind of hardware, and one for several kinds at once.
if HAVE_CRITERION
check_PROGRAMS += tests/lifetime/lifetime tests/lifetime/mixed
TESTS += tests/lifetime/over-shm.sh tests/lifetime/over-tcp.sh tests/lifetime/mixed

tests_lifetime_lifetime_CFLAGS = $(HARNESS_CFLAGS)
tests_lifetime_lifetime_LDADD = $(HARNESS_LIBS)
tests_lifetime_lifetime_LDFLAGS = -no-install
tests_lifetime_lifetime_SOURCES = \
	tests/lifetime/death.c \
	tests/lifetime/processes.c \
	tests/lifetime/returning.c \
	tests/suite/helpers.c

tests_lifetime_mixed_CFLAGS = $(HARNESS_CFLAGS)
tests_lifetime_mixed_LDADD = $(HARNESS_LIBS)
tests_lifetime_mixed_LDFLAGS = -no-install
tests_lifetime_mixed_SOURCES = tests/lifetime/mixed.c tests/suite/helpers.c

if HAVE_EFA
TESTS += tests/lifetime/over-efa.sh
endif
endif

EXTRA_DIST += tests/lifetime/over-efa.sh tests/lifetime/over-shm.sh tests/lifetime/over-tcp.sh
