module_tests = \
	tests/modules/broken.sh \
	tests/modules/bundled.sh \
	tests/modules/filters.sh \
	tests/modules/lz4.sh \
	tests/modules/manuals.sh \
	tests/modules/pull-then.sh \
	tests/modules/older.sh \
	tests/modules/scaffold.sh

TESTS += $(module_tests)
EXTRA_DIST += $(module_tests) tests/modules/common.sh tests/modules/proto_then.c
