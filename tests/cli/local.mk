check_PROGRAMS += tests/cli/talker
tests_cli_talker_LDADD = $(LIBWEFT)
tests_cli_talker_LDFLAGS = -no-install

cli_tests = \
	tests/cli/deployments.sh \
	tests/cli/explain.sh \
	tests/cli/guest.sh \
	tests/cli/observe.sh \
	tests/cli/options-page.sh \
	tests/cli/run.sh \
	tests/cli/usage.sh
TESTS += $(cli_tests)
EXTRA_DIST += $(cli_tests)

if HAVE_LIBFABRIC
TESTS += tests/cli/launchers.sh
endif
EXTRA_DIST += tests/cli/launchers.sh tests/cli/slurm.sh
