noinst_PROGRAMS += examples/ping_pong examples/send_file

examples_ping_pong_LDADD = $(LIBWEFT)
examples_ping_pong_LDFLAGS = -no-install
examples_ping_pong_SOURCES = examples/ping_pong.c
examples_send_file_LDADD = $(LIBWEFT)
examples_send_file_LDFLAGS = -no-install
examples_send_file_SOURCES = examples/send_file.c

EXTRA_DIST += examples/kv_cache.py

# Built outside the tree, with its own Makefile.
EXTRA_DIST += examples/proto_lz4/Makefile examples/proto_lz4/proto_lz4.c
