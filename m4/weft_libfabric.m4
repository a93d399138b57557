# Looks for libfabric. Sets HAVE_LIBFABRIC, LIBFABRIC_CFLAGS and LIBFABRIC_LIBS.
AC_DEFUN([WEFT_CHECK_LIBFABRIC], [
PKG_CHECK_MODULES([LIBFABRIC], [libfabric >= 1.17], [have_libfabric=yes], [have_libfabric=no])
AM_CONDITIONAL([HAVE_LIBFABRIC], [test "$have_libfabric" = yes])
])
