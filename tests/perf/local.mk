PERF_CHECKS = \
	tests/perf/bench.sh \
	tests/perf/examples.sh \
	tests/perf/peers.sh \
	tests/perf/results.sh \
	tests/perf/routes.sh \
	tests/perf/tune.sh \
	tests/perf/usage.sh
TESTS += $(PERF_CHECKS)
EXTRA_DIST += $(PERF_CHECKS) tests/perf/lib.sh

if HAVE_CRITERION
check_PROGRAMS += tests/perf/units
TESTS += tests/perf/units
tests_perf_units_SOURCES = tests/perf/units.c tools/weft/perf/ladder.c tools/weft/perf/pattern.c
tests_perf_units_CFLAGS = $(TEST_CFLAGS) -I$(top_srcdir)/tools/weft
tests_perf_units_LDADD = $(CRITERION_LIBS)
endif
