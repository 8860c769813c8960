// enzyme-cc --target=spirv64 -O2 slopes.cl wave.cl -o slopes.spv
float wave(float x);
// OpenCL C has no `void *` for a function.
float __enzyme_autodiff(size_t function, ...);

kernel void run(global const float *x, global float *slope) {
  size_t i = get_global_id(0);
  slope[i] = __enzyme_autodiff((size_t)wave, x[i]);
}
