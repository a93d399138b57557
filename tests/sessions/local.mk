if HAVE_CRITERION
check_PROGRAMS += tests/sessions/random_faults
TESTS += tests/sessions/random_faults

tests_sessions_random_faults_CFLAGS = $(HARNESS_CFLAGS)
tests_sessions_random_faults_LDADD = $(HARNESS_LIBS)
tests_sessions_random_faults_LDFLAGS = -no-install
tests_sessions_random_faults_SOURCES = \
	tests/sessions/faults.c \
	tests/sessions/random.c \
	tests/sessions/run.h \
	tests/sessions/traffic.c
endif
