# Looks for rdma-core with its EFA provider. Sets HAVE_EFA, EFA_CFLAGS and EFA_LIBS.
AC_DEFUN([WEFT_CHECK_EFA], [
PKG_CHECK_MODULES([EFA], [libibverbs libefa], [have_efa=yes], [have_efa=no])
AM_CONDITIONAL([HAVE_EFA], [test "$have_efa" = yes])
])
