use crate::CUBE;
use enzyme_tests::Project;

#[test]
fn objects_are_the_same_in_any_directory() {
    Project::new(CUBE).run(
        "for copy in one 'and two'; do
          mkdir \"$copy\"; cp *.c *.h \"$copy\"
          (cd \"$copy\"; enzyme-cc -O2 -I\"$PWD\" -c main.c; enzyme-cc -O2 -g -ffile-prefix-map=\"$PWD\"=. -c f.c g.c)
        done
        diff -r one 'and two'; mv one/*.o .; rm -r one 'and two' *.c; enzyme-cc *.o; ./a.out",
    );
}

#[test]
fn ccache_hits_until_the_toolchain_changes() {
    Project::new(CUBE).run(
        "export CCACHE_DIR=$PWD/stored
        cp -r \"$(enzyme-config --includedir)/../../..\" home; export ENZYME_HOME=$PWD/home
        build() { rm -f *.o; for name in main f g; do ccache enzyme-cc -O2 -c $name.c; done; enzyme-cc *.o; ./a.out; }
        hits() { test $(ccache --print-stats | awk '/^(direct|preprocessed)_cache_hit/ { n += $2 } END { print n }') = $1; }
        sleep 1; build; hits 0; build; hits 3
        echo another engine >> home/toolchains/llvm22-*/source; rm home/toolchains/llvm22-*/glue*/identity.h; cargo-enzyme setup
        build; hits 3; sleep 1; build; hits 6",
    );
}

#[test]
fn distcc_compiles_on_loopback() {
    let project = Project::new(CUBE);
    project
        .write("marked.c", "__attribute__((enzyme_inactive)) double g(double x) { return x * x; }");
    project.run(
        "port=$((30000 + $$ % 2000)); export DISTCC_HOSTS=127.0.0.1:$port DISTCC_FALLBACK=0 DISTCC_DIR=$PWD
        # distccd will not run as root, except in a namespace where it has another name.
        unshare --user --map-user=1000 distccd --no-detach --daemon --listen 127.0.0.1 --allow 127.0.0.1 --port $port \\
          --enable-tcp-insecure --log-file $PWD/log &
        trap \"kill $!\" EXIT
        until (: < /dev/tcp/127.0.0.1/$port) 2> /dev/null; do sleep 0.1; done
        for name in main f g marked; do distcc enzyme-cc -O2 -g -c $name.c -o $name.o; done
        distcc enzyme-cc main.o f.o g.o; ./a.out
        enzyme-cc -DSLOPE=9 main.c f.o marked.o; ./a.out
        test $(grep -c COMPILE_OK log) = 4",
    );
}
