lib_LTLIBRARIES = libchain.la
libchain_la_SOURCES = chain.c chain.h
libchain_la_LIBADD = -lm
# libtool passes an option that it does not know to the compiler only after `-Wc,`.
libchain_la_LDFLAGS = -Wc,--enzyme-export-bitcode

bin_PROGRAMS = main
main_SOURCES = main.c
main_LDADD = libchain.la
