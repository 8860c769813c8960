# An ordinary Makefile. Build it with `make CC=enzyme-cc`.
CFLAGS = -O2
LDLIBS = -lm

main: main.o chain.o

run: main
	./main

clean:
	rm -f main *.o

.PHONY: run clean
