AC_PREREQ([2.69])
AC_INIT([Weft], [0.2.0], [], [weft])
AC_CONFIG_SRCDIR([etc/weft.ini])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-pax -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_LN_S
AM_PROG_AR
LT_INIT([disable-static dlopen])
PKG_PROG_PKG_CONFIG
PKG_INSTALLDIR

PKG_CHECK_MODULES([INIH], [inih])
PKG_CHECK_MODULES([JANSSON], [jansson])
AC_CHECK_HEADER([ltdl.h], [], [AC_MSG_ERROR([libltdl is missing (Debian: libltdl-dev)])])
PKG_CHECK_MODULES([CRITERION], [criterion], [have_criterion=yes], [have_criterion=no])
AM_CONDITIONAL([HAVE_CRITERION], [test "$have_criterion" = yes])

WEFT_COMPILER_FLAGS
WEFT_CHECK_EFA
WEFT_CHECK_VERBS
WEFT_CHECK_LIBFABRIC
WEFT_CHECK_OPENSSL
WEFT_CHECK_XXHASH

AC_CONFIG_FILES([Makefile framework/weft.pc kit/weft-kit.pc])
AC_OUTPUT
