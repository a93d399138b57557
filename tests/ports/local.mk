check_PROGRAMS += tests/ports/wide_reads
TESTS += tests/ports/wide_reads
tests_ports_wide_reads_CPPFLAGS = $(AM_CPPFLAGS)
tests_ports_wide_reads_SOURCES = tests/ports/wide_reads.c \
	modules/proto_emul/element.c modules/proto_emul/wide.c
