# Looks for rdma-core 43 or later with its EFA provider. Sets HAVE_EFA, EFA_CFLAGS and EFA_LIBS.
AC_DEFUN([WEFT_CHECK_EFA], [
AC_ARG_WITH([efa],
    [AS_HELP_STRING([--without-efa], [build neither hw_efa nor the software EFA device])],
    [], [with_efa=check])
have_efa=no
AS_IF([test "$with_efa" != no], [
    PKG_CHECK_MODULES([EFA], [libibverbs libefa], [WEFT_PROBE_EFADV], [:])
    AS_IF([test "$have_efa" = no], [
        weft_efa_missing="hw_efa needs rdma-core 43 or later (Debian: libibverbs-dev)"
        AS_IF([test "$with_efa" = yes],
            [AC_MSG_ERROR([$weft_efa_missing])],
            [AC_MSG_WARN([$weft_efa_missing; building without it])])])])
AM_CONDITIONAL([HAVE_EFA], [test "$have_efa" = yes])
])

# The names are enumerators, which only a compiler can see. modules/hw_efa/compat.h stands in for
# the missing ones, so that a build on an old release still uses a newer library in full.
AC_DEFUN([WEFT_PROBE_EFADV], [
weft_saved_cppflags=$CPPFLAGS
CPPFLAGS="$CPPFLAGS $EFA_CFLAGS"
AC_CHECK_DECL([efadv_create_cq], [have_efa=yes], [], [[#include <infiniband/efadv.h>]])
AC_CHECK_DECLS([EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE, EFADV_DEVICE_ATTR_CAPS_UNSOLICITED_WRITE_RECV],
    [], [], [[#include <infiniband/efadv.h>]])
CPPFLAGS=$weft_saved_cppflags
])
