if HAVE_CRITERION
check_PROGRAMS += tests/tcp/loopback tests/tcp/hosts
TESTS += tests/tcp/loopback.sh tests/tcp/hosts.sh

tests_tcp_loopback_CFLAGS = $(HARNESS_CFLAGS)
tests_tcp_loopback_LDADD = $(LIBPORTKIT) $(HARNESS_LIBS)
tests_tcp_loopback_LDFLAGS = -no-install
tests_tcp_loopback_SOURCES = \
	modules/hw_tcp/interfaces.c \
	modules/hw_tcp/locator.c \
	tests/suite/helpers.c \
	tests/tcp/connections.c \
	tests/tcp/cost.c \
	tests/tcp/crowds.c \
	tests/tcp/events.c \
	tests/tcp/locators.c \
	tests/tcp/raw.c \
	tests/tcp/raw.h \
	tests/tcp/strangers.c \
	tests/tcp/turns.c
if HAVE_OPENSSL
tests_tcp_loopback_SOURCES += tests/tcp/tls.c
endif

tests_tcp_hosts_CFLAGS = $(HARNESS_CFLAGS)
if HAVE_OPENSSL
tests_tcp_hosts_CFLAGS += -DHAVE_OPENSSL
endif
tests_tcp_hosts_LDADD = $(HARNESS_LIBS)
tests_tcp_hosts_LDFLAGS = -no-install
tests_tcp_hosts_SOURCES = \
	tests/suite/helpers.c \
	tests/tcp/hosts.c \
	tests/tcp/netns.c \
	tests/tcp/netns.h \
	tests/tcp/survival.c

if HAVE_LIBFABRIC
check_PROGRAMS += tests/tcp/returning
TESTS += tests/tcp/returning.sh
tests_tcp_returning_CFLAGS = $(HARNESS_CFLAGS) $(LIBFABRIC_CFLAGS)
tests_tcp_returning_LDADD = $(HARNESS_LIBS) $(LIBFABRIC_LIBS)
tests_tcp_returning_LDFLAGS = -no-install
tests_tcp_returning_SOURCES = tests/provider/site.c tests/tcp/netns.c tests/tcp/returning.c
endif
endif

if HAVE_LIBFABRIC
TESTS += tests/tcp/mpi-survives.sh
endif
TESTS += tests/tcp/perf-across-hosts.sh
EXTRA_DIST += \
	tests/support/netns.sh \
	tests/tcp/faults.sh \
	tests/tcp/hosts.sh \
	tests/tcp/loopback.sh \
	tests/tcp/mpi-survives.sh \
	tests/tcp/returning.sh \
	tests/tcp/perf-across-hosts.sh
