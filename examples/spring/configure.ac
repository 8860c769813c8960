# autoreconf -i && mkdir build && cd build && ../configure CC=enzyme-cc && make && ./main
AC_INIT([spring], [1])
AC_CONFIG_AUX_DIR([build-aux])
AM_INIT_AUTOMAKE([foreign])
AC_PROG_CC
LT_INIT
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
