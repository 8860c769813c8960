# `make SIDE.KERNEL` builds one kernel's program. Every side has the same flags from its user.
VPATH := $(dir $(lastword $(MAKEFILE_LIST)))
MAKEFLAGS += --no-builtin-rules
.SECONDARY:
FLAGS = -O3 -w -fuse-ld=lld
PARTS = common statistics geometry learning physics

ours = enzyme-c++
rust = enzyme-c++
fortran = enzyme-c++
stock = bin/clang++ -flto -Wl,--load-pass-plugin=./engine.so
scalar = $(stock) -fno-vectorize -fno-slp-vectorize -fno-unroll-loops
adolc = bin/clang++ -DADOLC
adolc_libraries = -ladolc
fortran_libraries = -lflang_rt.runtime -L$(wildcard $(shell bin/clang -print-resource-dir)/lib/*-*)
rust_libraries = target/enzyme/release/libports.a

# The arguments are a side, and the file that has its derivatives.
define rules
$1-%.o: %.cpp
	$$($1) $$(FLAGS) -c $$< -o $$@
$1.%: $2.cpp main.cpp $(PARTS:%=$1-%.o)
	$$($1) $$(FLAGS) -DKERNEL=$$* $$(if $$(filter k_means,$$*),-DHESSIAN) $$^ $$($1_libraries) -o $$@
endef
$(foreach side,ours stock scalar,$(eval $(call rules,$(side),with_enzyme)))
$(eval $(call rules,adolc,with_adolc))
$(eval $(call rules,rust,with_port))
$(eval $(call rules,fortran,with_port))

ports.o: ports.f90
	enzyme-fc -O3 -c $< -o $@
fortran.network fortran.stencil: ports.o

# Code that is not differentiated has to be what plain clang makes.
same-%: %.cpp ours-%.o
	bin/clang++ $(FLAGS) -c $< -o plain-$*.o
	test "$$(objdump -dr plain-$*.o | tail -n +3)" = "$$(objdump -dr ours-$*.o | tail -n +3)"
same: $(PARTS:%=same-%)
