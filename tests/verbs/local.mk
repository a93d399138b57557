# hw_verbs needs a device, so all but absent.sh run in a guest, by `make check-verbs`.

.PHONY: check-verbs
EXTRA_DIST += tests/verbs/absent.sh tests/verbs/guest tests/verbs/in-guest.sh

if HAVE_VERBS
TESTS += tests/verbs/absent.sh

if HAVE_CRITERION
check_PROGRAMS += tests/verbs/module
tests_verbs_module_SOURCES = \
	tests/verbs/module.c \
	tests/verbs/ordered.c \
	tests/verbs/rails.c \
	tests/verbs/support.c \
	tests/verbs/support.h
tests_verbs_module_CFLAGS = $(HARNESS_CFLAGS) $(VERBS_CFLAGS)
tests_verbs_module_LDADD = $(HARNESS_LIBS) -ldl
tests_verbs_module_LDFLAGS = -no-install -export-dynamic

# Compiled out here, since the guest is slow.
tests/verbs/exercise: $(wildcard $(top_srcdir)/tests/provider/mpi/*.c)
	$(AM_V_CCLD)$(MKDIR_P) $(@D) && mpicc.openmpi -O2 -pthread -o $@ $^
CLEANFILES += tests/verbs/exercise

check-verbs: all
	$(MAKE) $(AM_MAKEFLAGS) tests/verbs/module tests/verbs/exercise tests/soak/soak
	$(AM_TESTS_ENVIRONMENT) \
		"$$top_srcdir/tests/verbs/guest" "$$top_srcdir/tests/verbs/in-guest.sh" $(PARTS) </dev/null
endif
endif
