check_PROGRAMS += tests/soak/soak
tests_soak_soak_SOURCES = \
	tests/soak/settings.c \
	tests/soak/soak.h \
	tests/soak/supervisor.c \
	tests/soak/traffic.c \
	tests/soak/upsets.c \
	tests/soak/worker.c \
	tests/soak/worker.h
tests_soak_soak_LDADD = $(LIBWEFT) -ldl
tests_soak_soak_LDFLAGS = -no-install

TESTS += tests/soak/soak.sh tests/soak/rails.sh
EXTRA_DIST += tests/soak/soak.sh tests/soak/rails.sh
