check_PROGRAMS += tests/threads/lock tests/threads/races
TESTS += tests/threads/lock tests/threads/races
tests_threads_lock_LDADD = $(LIBKIT)
tests_threads_races_LDADD = $(LIBWEFT)
tests_threads_races_LDFLAGS = -no-install

if HAVE_CRITERION
check_PROGRAMS += tests/threads/away tests/threads/unload
TESTS += tests/threads/away.sh
tests_threads_away_SOURCES = tests/threads/away.c tests/suite/helpers.c
tests_threads_away_CFLAGS = $(HARNESS_CFLAGS) -I$(top_srcdir)/tests/suite
tests_threads_away_LDADD = $(HARNESS_LIBS)
tests_threads_away_LDFLAGS = -no-install
endif
EXTRA_DIST += tests/threads/away.sh tests/threads/rails.sh tests/threads/suites.sh

# Builds only what these tests need, for the sake of a quick ThreadSanitizer build.
.PHONY: check-threads
check-threads:
	$(MAKE) $(AM_MAKEFLAGS) all-local $(module_LTLIBRARIES) tests/threads/lock tests/threads/races
	$(AM_TESTS_ENVIRONMENT) tests/threads/lock && tests/threads/races
	$(AM_TESTS_ENVIRONMENT) $(top_srcdir)/tests/threads/rails.sh || test $$? = 77
if HAVE_LIBFABRIC
	$(MAKE) $(AM_MAKEFLAGS) provider/libweft-fi.la tests/provider/races
	$(AM_TESTS_ENVIRONMENT) tests/provider/races
endif

.PHONY: check-with-thread
check-with-thread:
	$(MAKE) $(AM_MAKEFLAGS) check TESTS=
	$(AM_TESTS_ENVIRONMENT) $(top_srcdir)/tests/threads/suites.sh
