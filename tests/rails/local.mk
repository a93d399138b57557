# Rails on TCP and on the software EFA device. tests/sessions has them in the simulator.

EXTRA_DIST += tests/rails/mpi.sh tests/rails/released.sh tests/rails/tcp.sh tests/rails/tools.sh \
	tests/rails/lib.sh
TESTS += tests/rails/released.sh tests/rails/tools.sh
if HAVE_LIBFABRIC
TESTS += tests/rails/mpi.sh
endif

if HAVE_CRITERION
RAIL_TEST_FILES = tests/suite/helpers.c tests/rails/traffic.c tests/rails/traffic.h

check_PROGRAMS += tests/rails/tcp
TESTS += tests/rails/tcp.sh
tests_rails_tcp_SOURCES = $(RAIL_TEST_FILES) tests/rails/tcp.c tests/tcp/netns.c
tests_rails_tcp_CFLAGS = $(HARNESS_CFLAGS)
if HAVE_OPENSSL
tests_rails_tcp_CFLAGS += -DHAVE_OPENSSL
endif
if HAVE_XXHASH
tests_rails_tcp_CFLAGS += -DHAVE_XXHASH
endif
tests_rails_tcp_LDADD = $(HARNESS_LIBS)
tests_rails_tcp_LDFLAGS = -no-install

if HAVE_EFA
check_PROGRAMS += tests/rails/efa
TESTS += tests/rails/efa
tests_rails_efa_SOURCES = $(RAIL_TEST_FILES) $(EFASIM_TEST_FILES) tests/rails/efa.c
tests_rails_efa_CFLAGS = $(HARNESS_CFLAGS)
tests_rails_efa_LDADD = $(EFA_TEST_LIBS)
tests_rails_efa_LDFLAGS = -no-install
endif
endif
