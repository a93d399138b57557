# Looks for libibverbs and librdmacm. Sets HAVE_VERBS, VERBS_CFLAGS and VERBS_LIBS.
AC_DEFUN([WEFT_CHECK_VERBS], [
AC_ARG_WITH([verbs], [AS_HELP_STRING([--without-verbs], [do not build hw_verbs])],
    [], [with_verbs=check])
have_verbs=no
AS_IF([test "$with_verbs" != no], [
    PKG_CHECK_MODULES([VERBS], [libibverbs >= 1.13 librdmacm], [have_verbs=yes], [
        weft_verbs_missing="hw_verbs needs rdma-core 35 or later (Debian: librdmacm-dev)"
        AS_IF([test "$with_verbs" = yes],
            [AC_MSG_ERROR([$weft_verbs_missing])],
            [AC_MSG_WARN([$weft_verbs_missing; building without it])])])])
AM_CONDITIONAL([HAVE_VERBS], [test "$have_verbs" = yes])
])
