# The libfabric provider: called directly, and under unmodified programs.

PROVIDER_JOBS = \
	tests/provider/absences.sh tests/provider/applications.sh tests/provider/hosts.sh \
	tests/provider/mpich.sh tests/provider/open_mpi.sh tests/provider/pingpong.sh

# The scripts compile the MPI program themselves, once for each MPI.
EXTRA_DIST += $(PROVIDER_JOBS) \
	tests/provider/lib.sh tests/provider/libfabric_2.sh tests/provider/mpi_efa.sh \
	tests/provider/mpi/absences.c \
	tests/provider/mpi/collectives.c tests/provider/mpi/exercise.h tests/provider/mpi/main.c \
	tests/provider/mpi/messages.c tests/provider/mpi/threads.c tests/provider/mpi/windows.c

if HAVE_LIBFABRIC
TESTS += $(PROVIDER_JOBS)
if HAVE_EFA
TESTS += tests/provider/mpi_efa.sh
endif

check_PROGRAMS += tests/provider/races
TESTS += tests/provider/races
tests_provider_races_SOURCES = tests/provider/races.c
tests_provider_races_CFLAGS = $(AM_CFLAGS) $(LIBFABRIC_CFLAGS)
tests_provider_races_LDADD = $(LIBFABRIC_LIBS) -lpthread
tests_provider_races_LDFLAGS = -no-install

if HAVE_CRITERION
SITE_FILES = tests/provider/site.c tests/provider/site.h

check_PROGRAMS += tests/provider/direct
TESTS += tests/provider/direct tests/provider/libfabric_2.sh
tests_provider_direct_SOURCES = $(SITE_FILES) \
	tests/provider/automatic.c \
	tests/provider/completions.c tests/provider/crowds.c tests/provider/losses.c \
	tests/provider/memory.c tests/provider/messages.c tests/provider/promises.c \
	tests/provider/setup.c
tests_provider_direct_CFLAGS = $(HARNESS_CFLAGS) $(LIBFABRIC_CFLAGS)
tests_provider_direct_LDADD = $(HARNESS_LIBS) $(LIBFABRIC_LIBS) -ldl
tests_provider_direct_LDFLAGS = -no-install

if HAVE_EFA
check_PROGRAMS += tests/provider/drop_in
TESTS += tests/provider/drop_in
tests_provider_drop_in_SOURCES = $(SITE_FILES) $(EFASIM_TEST_FILES) tests/provider/drop_in.c
tests_provider_drop_in_CFLAGS = $(HARNESS_CFLAGS) $(LIBFABRIC_CFLAGS)
tests_provider_drop_in_LDADD = $(EFASIM_LAUNCH) $(HARNESS_LIBS) $(LIBFABRIC_LIBS) -ldl
tests_provider_drop_in_LDFLAGS = -no-install
endif
endif
endif
