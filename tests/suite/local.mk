# One program, run once for each kind of hardware.
if HAVE_CRITERION
check_PROGRAMS += tests/suite/suite
TESTS += tests/suite/over-shm.sh tests/suite/over-tcp.sh tests/suite/over-sim.sh
tests_suite_suite_CFLAGS = $(HARNESS_CFLAGS)
tests_suite_suite_LDADD = $(HARNESS_LIBS)
tests_suite_suite_LDFLAGS = -no-install
tests_suite_suite_SOURCES = \
	tests/suite/access.c \
	tests/suite/arguments.c \
	tests/suite/atomics.c \
	tests/suite/batches.c \
	tests/suite/closing.c \
	tests/suite/fallbacks.c \
	tests/suite/helpers.c \
	tests/suite/huge.c \
	tests/suite/matching.c \
	tests/suite/peers.c \
	tests/suite/promises.c \
	tests/suite/regions.c \
	tests/suite/routes.c \
	tests/suite/sending.c \
	tests/suite/suite.h \
	tests/suite/waiting.c
endif

check_PROGRAMS += tests/suite/match_cost
TESTS += tests/suite/match-cost.sh
tests_suite_match_cost_LDADD = $(LIBWEFT)
tests_suite_match_cost_LDFLAGS = -no-install

EXTRA_DIST += \
	tests/suite/match-cost.sh \
	tests/suite/over-shm.sh \
	tests/suite/over-sim.sh \
	tests/suite/over-tcp.sh
