# Sets WARNING_CFLAGS for all code and STRICT_CFLAGS for the product's own source.
AC_DEFUN([WEFT_COMPILER_FLAGS], [
AC_ARG_ENABLE([werror],
    [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
WARNING_CFLAGS="-Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers"
STRICT_CFLAGS="-Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 -Wundef -Wvla"
STRICT_CFLAGS="$STRICT_CFLAGS -Wwrite-strings -Wpointer-arith"
AS_IF([test "$enable_werror" = yes], [WARNING_CFLAGS="$WARNING_CFLAGS -Werror"])
AC_SUBST([WARNING_CFLAGS])
AC_SUBST([STRICT_CFLAGS])
])
