# A Criterion program uses the harness with:
#   NAME_CFLAGS = $(HARNESS_CFLAGS)
#   NAME_LDADD = $(HARNESS_LIBS)
#   NAME_LDFLAGS = -no-install
HARNESS_CFLAGS = $(TEST_CFLAGS) -I$(top_srcdir)/tests/support
HARNESS_LIBS = tests/support/libharness.la $(LIBWEFT) $(CRITERION_LIBS)

if HAVE_CRITERION
check_LTLIBRARIES += tests/support/libharness.la
tests_support_libharness_la_CFLAGS = $(HARNESS_CFLAGS)
tests_support_libharness_la_SOURCES = \
	tests/support/await.c \
	tests/support/check.c \
	tests/support/child.c \
	tests/support/harness.h \
	tests/support/internal.h \
	tests/support/node.c \
	tests/support/pattern.c

check_PROGRAMS += tests/support/self_test
TESTS += tests/support/self_test
tests_support_self_test_CFLAGS = $(HARNESS_CFLAGS)
tests_support_self_test_LDADD = $(HARNESS_LIBS)
tests_support_self_test_LDFLAGS = -no-install
endif

EXTRA_DIST += tests/support/environment.sh tests/support/lib.sh tests/support/run \
	tests/support/take-turn
CLEANFILES += tests/stage.lock tests/stage.out tests/stage.stamp

# Before any test runs, because installing briefly moves each module aside to link it again.
check_DATA = staged-install
.PHONY: staged-install
staged-install:
	$(AM_V_GEN)top_builddir='$(abs_top_builddir)' && . $(top_srcdir)/tests/support/lib.sh && \
		$(MKDIR_P) tests && use_staged_install

mostlyclean-local:
	rm -rf tests/stage
