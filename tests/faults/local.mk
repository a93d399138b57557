check_PROGRAMS += tests/faults/setup
TESTS += tests/faults/setup

tests_faults_setup_CFLAGS = $(TEST_CFLAGS)
tests_faults_setup_LDADD = $(LIBWEFT)
tests_faults_setup_LDFLAGS = -no-install -export-dynamic
tests_faults_setup_SOURCES = tests/faults/inject.c tests/faults/inject.h tests/faults/setup.c
