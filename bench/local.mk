noinst_PROGRAMS += bench/all_to_all bench/away bench/bare

bench_all_to_all_SOURCES = bench/all_to_all.c bench/bench.h
bench_all_to_all_LDADD = $(LIBWEFT)
bench_all_to_all_LDFLAGS = -no-install
bench_away_SOURCES = bench/away.c bench/bench.h bench/native.h
bench_away_LDADD = $(LIBWEFT)
bench_away_LDFLAGS = -no-install
bench_bare_SOURCES = bench/bare.c bench/bench.h

# bench/run compiles mpi_bench.c itself, once for each MPI.
EXTRA_DIST += bench/verbs-counts bench/verbs_counts.c
EXTRA_DIST += bench/run bench/contenders.sh bench/mpi_bench.c \
	bench/plot.awk bench/ratios.awk bench/table.awk
EXTRA_DIST += bench/lz4.sh bench/python.py bench/ucx_gets.c
EXTRA_DIST += bench/common.sh bench/instructions bench/one_message.c bench/fabric.h bench/native.h
EXTRA_DIST += bench/patterns bench/patterns.c bench/patterns.awk bench/lammps.in
EXTRA_DIST += bench/bare_component.c bench/bare_provider.c

if HAVE_LIBFABRIC
noinst_PROGRAMS += bench/growth
bench_growth_SOURCES = bench/growth.c bench/growth.h bench/growth_operations.c bench/growth_peers.c
bench_growth_CPPFLAGS = $(AM_CPPFLAGS) $(LIBFABRIC_CFLAGS)
bench_growth_LDADD = $(LIBWEFT) $(LIBFABRIC_LIBS)
bench_growth_LDFLAGS = -no-install

noinst_PROGRAMS += bench/threads
bench_threads_SOURCES = bench/threads.c
bench_threads_CPPFLAGS = $(AM_CPPFLAGS) $(LIBFABRIC_CFLAGS)
bench_threads_LDADD = $(LIBFABRIC_LIBS) -lpthread
endif

TESTS += tests/perf/instruments.sh
EXTRA_DIST += tests/perf/instruments.sh

EXTRA_DIST += bench/delay.sh bench/rails bench/tls.sh
if HAVE_OPENSSL
noinst_PROGRAMS += bench/tls_stream
bench_tls_stream_SOURCES = bench/tls_stream.c bench/bench.h
bench_tls_stream_CPPFLAGS = $(AM_CPPFLAGS) $(OPENSSL_CFLAGS)
bench_tls_stream_LDADD = $(OPENSSL_LIBS)
endif
