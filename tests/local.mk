# Tests that compile something get the build's own compiler and flags, sanitizers included.
AM_TESTS_ENVIRONMENT = \
	top_srcdir='$(abs_top_srcdir)'; top_builddir='$(abs_top_builddir)'; \
	export CC='$(CC)' CFLAGS='$(CFLAGS)' LDFLAGS='$(LDFLAGS)'; \
	. "$$top_srcdir/tests/support/environment.sh";
LOG_COMPILER = $(top_srcdir)/tests/support/take-turn

include tests/support/local.mk
include tests/efasim/local.mk
include tests/config/local.mk
include tests/suite/local.mk
include tests/wire/local.mk
include tests/modules/local.mk
include tests/core/local.mk
include tests/sim/local.mk
include tests/sessions/local.mk
include tests/memory/local.mk
include tests/shm/local.mk
include tests/tcp/local.mk
include tests/lifetime/local.mk
include tests/filters/local.mk
include tests/threads/local.mk
include tests/efa/local.mk
include tests/verbs/local.mk
include tests/rails/local.mk
include tests/provider/local.mk
include tests/cli/local.mk
include tests/perf/local.mk
include tests/soak/local.mk
include tests/fuzz/local.mk
include tests/faults/local.mk
include tests/compat/local.mk
include tests/ports/local.mk
