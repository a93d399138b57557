# hw_efa on the software device: by itself, under the shared suite, and against libfabric.

EXTRA_DIST += tests/efa/check-hosts.sh tests/efa/deployment.sh tests/efa/released.sh \
	tests/efa/suite-over-efa.sh

if HAVE_EFA
TESTS += tests/efa/check-hosts.sh tests/efa/deployment.sh

if HAVE_CRITERION
EFA_TEST_FILES = $(EFASIM_TEST_FILES) tests/efa/host.c tests/efa/host.h
EFA_TEST_LIBS = $(EFASIM_LAUNCH) $(HARNESS_LIBS) -ldl

check_PROGRAMS += tests/efa/module
TESTS += tests/efa/module tests/efa/suite-over-efa.sh

tests_efa_module_SOURCES = $(EFA_TEST_FILES) \
	tests/efa/behaviours.c tests/efa/devices.c tests/efa/late.c tests/efa/nearby.c \
	tests/efa/registration.c
tests_efa_module_CFLAGS = $(HARNESS_CFLAGS)
tests_efa_module_LDADD = $(LIBPORTKIT) $(EFA_TEST_LIBS)
tests_efa_module_LDFLAGS = -no-install

if HAVE_LIBFABRIC
check_PROGRAMS += tests/efa/fabric-peer tests/efa/interop tests/efa/weft-peer
TESTS += tests/efa/interop tests/efa/released.sh

tests_efa_fabric_peer_SOURCES = tests/efa/fabric_peer.c tests/efa/orders.h
tests_efa_fabric_peer_CFLAGS = $(TEST_CFLAGS) $(LIBFABRIC_CFLAGS)
tests_efa_fabric_peer_LDADD = $(LIBFABRIC_LIBS)

tests_efa_weft_peer_SOURCES = tests/efa/weft_peer.c tests/efa/orders.h
tests_efa_weft_peer_LDADD = $(LIBWEFT)
tests_efa_weft_peer_LDFLAGS = -no-install

tests_efa_interop_SOURCES = $(EFA_TEST_FILES) \
	tests/efa/atomics.c tests/efa/foreign.c tests/efa/interop.c tests/efa/outages.c \
	tests/efa/one_rail.c tests/efa/side.c tests/efa/side.h tests/efa/steps.c tests/efa/steps.h \
	tests/efasim/station.c tests/efasim/station.h
tests_efa_interop_CFLAGS = $(HARNESS_CFLAGS) $(EFA_CFLAGS)
tests_efa_interop_LDADD = $(EFA_TEST_LIBS) $(EFA_LIBS)
tests_efa_interop_LDFLAGS = -no-install
endif
endif
endif
