if HAVE_CRITERION
check_PROGRAMS += tests/core/core
TESTS += tests/core/core
tests_core_core_SOURCES = tests/core/core.c
tests_core_core_CFLAGS = $(HARNESS_CFLAGS)
tests_core_core_LDADD = $(HARNESS_LIBS)
tests_core_core_LDFLAGS = -no-install
endif
