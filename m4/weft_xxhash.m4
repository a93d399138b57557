# WEFT_CHECK_XXHASH: filter_check is built if xxHash is there.
AC_DEFUN([WEFT_CHECK_XXHASH], [
PKG_CHECK_MODULES([XXHASH], [libxxhash >= 0.8], [have_xxhash=yes], [have_xxhash=no])
AM_CONDITIONAL([HAVE_XXHASH], [test "$have_xxhash" = yes])
AC_CHECK_LIB([xxhash], [XXH3_64bits_dispatch],
    [AC_CHECK_HEADER([xxh_x86dispatch.h], [XXHASH_CFLAGS="$XXHASH_CFLAGS -DHAVE_XXH_DISPATCH"])])
])
