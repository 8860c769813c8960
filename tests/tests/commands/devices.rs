use enzyme_tests::{Project, assert_in_order};

const OPENCL: &str = "cp \"$REPOSITORY\"/examples/opencl/* .; cc host.c -lOpenCL -o host
    export OCL_ICD_VENDORS=$TOOLS/opencl/etc/OpenCL/vendors POCL_CACHE_DIR=$PWD/pocl";
const SPIRV: &str = "enzyme-cc --target=spirv64 -mllvm -verify-machineinstrs";
const BUILDS: [&str; 4] = ["-O2", "-O2 -g", "-O0", "-O0 -g"];

/// The kernel `run` must give `expected(x)` for each of the example's inputs, in every build.
fn check_kernel(files: &str, sources: &str, expected: fn(f64) -> f64) {
    let project = Project::new(files);
    for build in BUILDS {
        let output = project.run(&format!(
            "{OPENCL}; {SPIRV} {build} {sources} -o run.spv; spirv-val run.spv; ./host run.spv"
        ));
        let numbers: Vec<f64> = output.stdout.lines().map(|line| line.parse().unwrap()).collect();
        assert_eq!(numbers.len(), 16);
        for (index, got) in numbers.into_iter().enumerate() {
            let want = expected(index as f64 / 8.0);
            assert!(
                (got - want).abs() < 1e-4 * (1.0 + want.abs()),
                "{build}: {index}: {got}, not {want}"
            );
        }
    }
}

fn slope(f: impl Fn(f64) -> f64, x: f64) -> f64 {
    (f(x + 1e-6) - f(x - 1e-6)) / 2e-6
}

#[test]
fn the_opencl_example_runs() {
    check_kernel("", "slopes.cl wave.cl", |x| slope(|x| x.sin() * (-x * x).exp(), x));
}

#[test]
fn opencl_built_ins_have_derivatives() {
    let files = "
--- run.cl
float __enzyme_autodiff(size_t, ...), __enzyme_fwddiff(size_t, ...);
static float mixture(float x) {
  float cosine, y = x + 0.3f;
  float4 v = tanh((float4)(x, y, 1, 2) * x);
  float3 n = normalize(cross(v.xyz, (float3)(0, 1, y)) + 1);
  float sum = dot(v, v) + n.x + rsqrt(y) + native_exp(x) + pown(y, 3) + atan2(x, y) + sincos(x, &cosine);
  for (int i = 0; i < 20; i++) sum = mad(sum, 0.5f, log(y + sum * sum));
  return sum + cosine + clamp(y, 0.5f, 1.0f) + mix(x, y, x) + tan(x / 2) + cbrt(y);
}
kernel void run(global const float *x, global float *out) {
  size_t i = get_global_id(0);
  out[i] = 2 * __enzyme_autodiff((size_t)mixture, x[i]) - __enzyme_fwddiff((size_t)mixture, x[i], 1.0f);
}";
    fn mixture(x: f64) -> f64 {
        let y = x + 0.3;
        let v = [x, y, 1.0, 2.0].map(|each| (each * x).tanh());
        let n = [v[1] * y - v[2] + 1.0, 1.0 - v[0] * y, v[0] + 1.0];
        let square = |v: &[f64]| v.iter().map(|each| each * each).sum::<f64>();
        let start = square(&v)
            + n[0] / square(&n).sqrt()
            + y.powf(-0.5)
            + x.exp()
            + y.powi(3)
            + x.atan2(y)
            + x.sin();
        let sum = (0..20).fold(start, |sum, _| sum * 0.5 + (y + sum * sum).ln());
        sum + x.cos() + y.clamp(0.5, 1.0) + x + (y - x) * x + (x / 2.0).tan() + y.cbrt()
    }
    check_kernel(files, "run.cl", |x| slope(mixture, x));
}

/// A back end once kept a deleted definition for such a kernel, when debug information was on.
#[test]
fn a_vector_sum_with_shadows_that_work_items_share() {
    let files = "
--- add.clcpp
template <class T> T product(const T *a, const T *b, int i) { return a[i] * b[i / 8] + a[i] + b[i]; }
extern \"C\" float add_vectors(const float *a, const float *b) { return product(a, b, get_global_id(0)); }
--- run.clcpp
extern \"C\" float add_vectors(const float *, const float *);
void __enzyme_autodiff(void *, ...);
extern constant int enzyme_dup, enzyme_const;
kernel void run(global const float *x, global float *dx) {
  __enzyme_autodiff((void *)add_vectors, enzyme_const, (const float *)x, enzyme_dup, (const float *)x, (float *)dx);
}";
    check_kernel(files, "run.clcpp add.clcpp", |x| match (x * 8.0) as u32 {
        0 => 1.0 + 3.5,
        1 => 1.0 + 11.5,
        _ => 1.0,
    });
}

#[test]
fn opencl_files_may_be_compiled_apart() {
    Project::new("").run(&format!(
        "{OPENCL}; {SPIRV} -O2 slopes.cl wave.cl -o together.spv
        {SPIRV} -O2 -c -emit-llvm slopes.cl wave.cl; {SPIRV} -O2 slopes.bc wave.bc -o apart.spv
        cat wave.cl slopes.cl > both.cl; {SPIRV} -O2 -c both.cl -o one.spv
        for module in apart one; do diff <(./host together.spv) <(./host $module.spv); done"
    ));
}

#[test]
fn what_a_device_cannot_do_is_refused() {
    let project = Project::new("");
    for (body, message) in [
        ("for (int i = 0; i < n; i++) x = sin(x);", "OpenCL has no heap"),
        (
            "barrier(CLK_LOCAL_MEM_FENCE);",
            "cannot differentiate 'barrier(unsigned int)' in reverse mode",
        ),
        ("x = elsewhere(x);", "cannot differentiate 'elsewhere'"),
    ] {
        project.write(
            "run.cl",
            &format!(
                "float __enzyme_autodiff(size_t, ...), elsewhere(float);\nstatic float f(float x, int n) {{ {body} return x * x; }}
                kernel void run(global float *x, int n) {{ *x = __enzyme_autodiff((size_t)f, *x, n); }}"
            ),
        );
        project.refuse(&format!("{SPIRV} run.cl -o run.spv"), &[message, "requested in 'run'"]);
        assert!(!project.path("run.spv").exists());
    }
}

/// conda-forge spreads the toolkit over two directories.
const CUDA: &str = "cp \"$REPOSITORY\"/examples/cuda/* .; mkdir -p cuda
    ln -sf $TOOLS/cuda/{bin,nvvm,targets/x86_64-linux/{include,lib}} cuda
    compile=\"enzyme-c++ --cuda-path=$PWD/cuda --offload-arch=sm_70\"; libraries=\"-Lcuda/lib -Wl,-rpath,$PWD/cuda/lib -lcudart\"";

fn run_where_there_is_a_gpu(project: &Project) {
    let outcome = project.attempt("./a.out");
    if outcome.code == Some(77) {
        // The test harness would hide what `eprintln!` prints.
        let message = format!("skipped the CUDA run: {}", outcome.stdout);
        _ = std::io::Write::write_all(&mut std::io::stderr(), message.as_bytes());
    } else {
        assert_eq!(outcome.code, Some(0), "{}", outcome.stdout);
    }
}

#[test]
fn cuda_derivatives_agree_with_differences_where_there_is_a_gpu() {
    let project = Project::new(include_str!("kernels.cu.txt"));
    for level in ["-O0 -g", "-O3"] {
        project
            .run(&format!("{CUDA}; $compile -fgpu-rdc {level} kernels.cu functions.cu $libraries"));
        run_where_there_is_a_gpu(&project);
    }
}

#[test]
fn the_cuda_example_assembles_and_runs_where_there_is_a_gpu() {
    let project = Project::new("");
    for script in [
        "$compile -x cuda -fgpu-rdc -O2 main.cu wave.cu $libraries",
        "$compile -fgpu-rdc -g -c main.cu wave.cu; ar rc libwave.a wave.o; $compile -fgpu-rdc main.o libwave.a $libraries",
        "cat wave.cu main.cu > both.cu; $compile -O2 -c both.cu; $compile both.o $libraries",
    ] {
        // Each of these runs ptxas.
        project.run(&format!("{CUDA}; rm -f a.out; {script}; readelf -SW a.out | grep nv_fatbin"));
        run_where_there_is_a_gpu(&project);
    }
    let output = project.run(&format!("{CUDA}; $compile -O2 --cuda-device-only -S both.cu -o both.ptx; cuda/bin/ptxas -arch sm_70 both.ptx; cat both.ptx"));
    assert_in_order(&output.stdout, &[".entry _Z6slopes", "atom."]);
    assert!(!output.stdout.contains("__enzyme_"), "{}", output.stdout);
}

/// The derivative's IR is checked on the host, with the C library in libdevice's place.
#[test]
fn cuda_derivatives_have_the_right_values() {
    let project = Project::new(
        "
--- kernel.cu
__device__ double __enzyme_autodiff(void *, ...);
__device__ double f(double x, int n) {
  double sine, cosine;
  sincos(x, &sine, &cosine);
  for (int i = 0; i < n || x > 0.5; i++) x = tanh(x) * __expf(-0.1f * x);
  return x * rsqrt(2 + sine) + pow(cosine, 3) + erf(x);
}
__global__ void run(double *x, int n) { *x = __enzyme_autodiff((void *)f, *x, n); }
--- host.c
#include \"check.h\"
double site(void *, double, int);
static double f(double x, int n) {
  double sine = sin(x), cosine = cos(x);
  for (int i = 0; i < n || x > 0.5; i++) x = tanh(x) * exp(-0.1f * x);
  return x / sqrt(2 + sine) + pow(cosine, 3) + erf(x);
}
int main(void) {
  for (int n = 0; n < 20; n++) check_within(\"slope\", n, site(0, 0.9, n), (f(0.9 + 1e-6, n) - f(0.9 - 1e-6, n)) / 2e-6, 1e-6);
}",
    );
    project.run(&format!(
        "{CUDA}; $compile -O2 -c kernel.cu --enzyme-save-temps=kept
        sed -E '/^target /d; s/@enzyme.site.[0-9a-f]+/@site/; s/\"target-[a-z]+\"=\"[^\"]*\"//g' kept/*.final.ll > site.ll
        clang-22 -w host.c site.ll -lm; ./a.out"
    ));
}
