# WEFT_CHECK_OPENSSL: hw_tcp offers TLS if OpenSSL 3 is there.
AC_DEFUN([WEFT_CHECK_OPENSSL], [
AC_ARG_WITH([openssl], [AS_HELP_STRING([--without-openssl], [build hw_tcp without TLS])])
have_openssl=no
AS_IF([test "$with_openssl" != no],
    [PKG_CHECK_MODULES([OPENSSL], [openssl >= 3], [have_openssl=yes],
        [AS_IF([test "$with_openssl" = yes],
            [AC_MSG_ERROR([OpenSSL 3 is missing (Debian: libssl-dev)])])])])
AM_CONDITIONAL([HAVE_OPENSSL], [test "$have_openssl" = yes])
])
