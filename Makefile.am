# One make for the whole tree. Each directory describes itself in its local.mk.

ACLOCAL_AMFLAGS = -I m4

# Only the installed headers are on the include path, so nothing can reach into the core.
AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir)/framework/include -I$(top_srcdir)/modules/include \
	-I$(top_srcdir)/kit/include
AM_CFLAGS = -std=gnu11 -pthread -fno-plt -fvisibility=hidden $(WARNING_CFLAGS) $(STRICT_CFLAGS)
TEST_CFLAGS = -std=gnu11 -pthread $(WARNING_CFLAGS) $(CRITERION_CFLAGS)

LIBWEFT = framework/libweft.la
LIBKIT = kit/libkit.la
moduledir = $(libdir)/weft
MODULE_LDFLAGS = -module -avoid-version -shared -Wl,-z,now

lib_LTLIBRARIES =
module_LTLIBRARIES =
noinst_LTLIBRARIES =
check_LTLIBRARIES =
bin_PROGRAMS =
noinst_PROGRAMS =
check_PROGRAMS =
dist_man_MANS =
TESTS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = README.md scripts python/pyproject.toml python/setup.py python/src/weft python/tests

include kit/local.mk
include framework/local.mk
include modules/local.mk
include provider/local.mk
include tools/weft/local.mk
include tools/check-hosts/local.mk
include tools/efasim/local.mk
include examples/local.mk
include bench/local.mk
include docs/local.mk
include tests/local.mk
