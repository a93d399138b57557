check_PROGRAMS += tests/fuzz/replay
TESTS += tests/fuzz/replay.sh
EXTRA_DIST += tests/fuzz/corpus tests/fuzz/replay.sh

FUZZ_TARGET_FILES = \
	modules/hw_tcp/interfaces.c \
	modules/hw_tcp/locator.c \
	tests/fuzz/fuzz.c \
	tests/fuzz/fuzz.h \
	tests/fuzz/packets.c \
	tests/fuzz/scene.c \
	tests/fuzz/scene.h \
	tests/fuzz/shm.c \
	tests/fuzz/tcp.c \
	tests/fuzz/texts.c \
	tests/fuzz/tunnel.c \
	tests/fuzz/tunnel.h \
	tools/weft/cli.c \
	tools/weft/trace.c \
	tools/weft/trace_file.c
if HAVE_OPENSSL
FUZZ_TARGET_FILES += modules/hw_tcp/tls.c
else
FUZZ_TARGET_FILES += modules/hw_tcp/no_tls.c
endif
if HAVE_VERBS
FUZZ_TARGET_FILES += \
	tests/fuzz/mock_device.c \
	tests/fuzz/mock_manager.c \
	tests/fuzz/mock_verbs.h \
	tests/fuzz/verbs.c
endif

tests_fuzz_replay_CFLAGS = $(TEST_CFLAGS) -I$(top_srcdir)/tools/weft $(OPENSSL_CFLAGS) $(VERBS_CFLAGS)
tests_fuzz_replay_LDADD = $(LIBPORTKIT) $(LIBWEFT) $(OPENSSL_LIBS) -ldl
tests_fuzz_replay_LDFLAGS = -no-install -export-dynamic
tests_fuzz_replay_SOURCES = $(FUZZ_TARGET_FILES) tests/fuzz/replay.c

# Only scripts/fuzz builds this one, with clang.
EXTRA_PROGRAMS = tests/fuzz/fuzzer
CLEANFILES += tests/fuzz/fuzzer
tests_fuzz_fuzzer_CFLAGS = $(tests_fuzz_replay_CFLAGS)
tests_fuzz_fuzzer_LDADD = $(LIBPORTKIT) $(LIBWEFT) $(OPENSSL_LIBS) -ldl
tests_fuzz_fuzzer_LDFLAGS = -no-install -export-dynamic -Wc,-fsanitize=fuzzer
tests_fuzz_fuzzer_SOURCES = $(FUZZ_TARGET_FILES) tests/fuzz/libfuzzer.c

.PHONY: fuzzer
fuzzer: all-local $(module_LTLIBRARIES) tests/fuzz/fuzzer
