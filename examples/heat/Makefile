# An ordinary Makefile. Build it with `make FC=enzyme-fc`.
FFLAGS = -O2

main: main.o rod.o
	$(FC) $^ -o $@

main.o: rod.o

%.o: %.f90
	$(FC) $(FFLAGS) -c $<
