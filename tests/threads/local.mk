check_PROGRAMS += tests/threads/races
TESTS += tests/threads/races
tests_threads_races_LDADD = $(LIBWEFT)
tests_threads_races_LDFLAGS = -no-install

# Builds only what this test needs, for the sake of a quick ThreadSanitizer build.
.PHONY: check-threads
check-threads:
	$(MAKE) $(AM_MAKEFLAGS) all-local $(module_LTLIBRARIES) tests/threads/races
	$(AM_TESTS_ENVIRONMENT) tests/threads/races
