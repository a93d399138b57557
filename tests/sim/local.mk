if HAVE_CRITERION
check_PROGRAMS += tests/sim/behaviours tests/sim/random_runs
TESTS += tests/sim/behaviours tests/sim/random_runs

tests_sim_behaviours_CFLAGS = $(HARNESS_CFLAGS)
tests_sim_behaviours_LDADD = $(HARNESS_LIBS)
tests_sim_behaviours_LDFLAGS = -no-install
tests_sim_behaviours_SOURCES = \
	tests/sim/atomics.c \
	tests/sim/bad_requests.c \
	tests/sim/before_handshake.c \
	tests/sim/bursts.c \
	tests/sim/differing_peers.c \
	tests/sim/feature_agreement.c \
	tests/sim/floods.c \
	tests/sim/flow.c \
	tests/sim/libfabric_peer.c \
	tests/sim/lost_peers.c \
	tests/sim/ordering.c \
	tests/sim/pending.c \
	tests/sim/plain.c \
	tests/sim/pressure.c \
	tests/sim/registration_fallback.c \
	tests/sim/rig.c \
	tests/sim/rig.h \
	tests/sim/simulator.c \
	tests/sim/traces.c \
	tests/sim/traces.h

tests_sim_random_runs_CFLAGS = $(HARNESS_CFLAGS)
tests_sim_random_runs_LDADD = $(HARNESS_LIBS)
tests_sim_random_runs_LDFLAGS = -no-install
tests_sim_random_runs_SOURCES = \
	tests/sim/property/actors.c \
	tests/sim/property/chance.c \
	tests/sim/property/checks.c \
	tests/sim/property/deeds.c \
	tests/sim/property/messages.c \
	tests/sim/property/model.h \
	tests/sim/property/property.c \
	tests/sim/traces.c
endif
