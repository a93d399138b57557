if HAVE_CRITERION
check_PROGRAMS += tests/shm/shm
TESTS += tests/shm/shm
tests_shm_shm_CFLAGS = $(HARNESS_CFLAGS) -I$(top_srcdir)/tests/suite -I$(top_srcdir)/modules/hw_shm \
	-I$(top_srcdir)/framework
tests_shm_shm_LDADD = $(HARNESS_LIBS)
tests_shm_shm_LDFLAGS = -no-install
tests_shm_shm_SOURCES = \
	tests/shm/attach.c \
	tests/shm/callers.c \
	tests/shm/cost.c \
	tests/shm/crowds.c \
	tests/shm/forbid.c \
	tests/shm/forbid.h \
	tests/shm/huge.c \
	tests/shm/lanes.c \
	tests/shm/lifetimes.c \
	tests/shm/mapped.c \
	tests/shm/pins.c \
	tests/shm/rings.c \
	tests/shm/shortages.c \
	tests/shm/sleeping.c \
	tests/shm/split.c \
	tests/shm/stalls.c \
	tests/shm/starts.c \
	tests/shm/support.c \
	tests/shm/support.h \
	tests/shm/yama.c \
	tests/suite/helpers.c
endif
