# The software EFA device, through its launcher and through verbs.

EXTRA_DIST += tests/efasim/launch.sh

if HAVE_EFA
if HAVE_CRITERION
# What a Criterion program needs to run on the device.
EFASIM_TEST_FILES = tests/efasim/fabric.c tests/efasim/fabric.h

check_PROGRAMS += tests/efasim/dlerror tests/efasim/launcher tests/efasim/verbs
TESTS += tests/efasim/launch.sh tests/efasim/verbs

tests_efasim_dlerror_SOURCES = tests/efasim/dlerror.c
tests_efasim_dlerror_LDADD = -ldl

tests_efasim_launcher_SOURCES = tests/efasim/launcher.c
tests_efasim_launcher_LDADD = $(EFASIM_LAUNCH)

tests_efasim_verbs_SOURCES = $(EFASIM_TEST_FILES) tests/efasim/station.c tests/efasim/station.h \
	tests/efasim/faults.c tests/efasim/objects.c tests/efasim/packets.c tests/efasim/rdma.c
tests_efasim_verbs_CFLAGS = $(HARNESS_CFLAGS) $(EFA_CFLAGS)
tests_efasim_verbs_LDADD = $(EFASIM_LAUNCH) $(EFA_LIBS) $(HARNESS_LIBS) -ldl
tests_efasim_verbs_LDFLAGS = -no-install
endif
endif
