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

check_PROGRAMS += tests/sessions/behaviours
TESTS += tests/sessions/behaviours
tests_sessions_behaviours_CFLAGS = $(HARNESS_CFLAGS) \
	-DTWIN_DIRECTORY='"$(abs_top_builddir)/tests/sessions/.libs"'
tests_sessions_behaviours_LDADD = $(HARNESS_LIBS)
tests_sessions_behaviours_LDFLAGS = -no-install
tests_sessions_behaviours_SOURCES = tests/sessions/behaviours.c tests/sessions/rails.c \
	tests/sim/rig.c

check_LTLIBRARIES += tests/sessions/hw_twin.la
tests_sessions_hw_twin_la_CPPFLAGS = $(AM_CPPFLAGS) -DSIM_NAME='"hw_twin"'
tests_sessions_hw_twin_la_LDFLAGS = $(MODULE_LDFLAGS) -rpath /nowhere
tests_sessions_hw_twin_la_LIBADD = $(modules_hw_sim_la_LIBADD)
tests_sessions_hw_twin_la_SOURCES = $(modules_hw_sim_la_SOURCES)
endif
