if HAVE_CRITERION
check_PROGRAMS += tests/memory/memory
TESTS += tests/memory/memory tests/memory/over-efa.sh
tests_memory_memory_CFLAGS = $(HARNESS_CFLAGS) -I$(top_srcdir)/tests/suite -I$(top_srcdir)/tests/shm
tests_memory_memory_LDADD = $(HARNESS_LIBS) -ldl
tests_memory_memory_LDFLAGS = -no-install
tests_memory_memory_SOURCES = \
	framework/memory/spans.c \
	tests/memory/cache.c \
	tests/memory/keys.c \
	tests/memory/mappings.c \
	tests/memory/rig.c \
	tests/memory/rig.h \
	tests/memory/spans.c \
	tests/memory/stale.c \
	tests/shm/forbid.c \
	tests/suite/helpers.c
endif

EXTRA_DIST += tests/memory/over-efa.sh
