// enzyme-c++ -x cuda -fgpu-rdc -O2 --offload-arch=sm_80 main.cu wave.cu -lcudart -o main && ./main
#include <cmath>
#include <cstdio>

__device__ float wave(float x, const float *amplitudes, int count);
__device__ float __enzyme_autodiff(void *, ...);
extern __device__ int enzyme_out, enzyme_dup, enzyme_const;

constexpr int THREADS = 64, WAVES = 3;
struct Numbers {
  float amplitudes[WAVES] = {1, 0.5, 0.25}, by_amplitudes[WAVES] = {}, by_x[THREADS];
};

__global__ void slopes(Numbers *numbers, int count) {
  numbers->by_x[threadIdx.x] = __enzyme_autodiff((void *)wave, enzyme_out, threadIdx.x / 32.0f, enzyme_dup,
                                                 numbers->amplitudes, numbers->by_amplitudes, enzyme_const, count);
}

int main() {
  Numbers *numbers;
  if (cudaError_t error = cudaMallocManaged(&numbers, sizeof *numbers))
    return std::printf("no GPU: %s\n", cudaGetErrorString(error)), 77;
  *numbers = Numbers();
  slopes<<<1, THREADS>>>(numbers, WAVES);
  if (cudaError_t error = cudaDeviceSynchronize())
    return std::printf("the kernel failed: %s\n", cudaGetErrorString(error)), 1;

  double total = 0, by_last = 0;
  for (int i = 0; i < THREADS; i++) {
    double x = i / 32.0, damping = std::exp(-x * x), by_x = 0;
    for (int k = 1; k <= WAVES; k++)
      by_x += numbers->amplitudes[k - 1] * (k * std::cos(k * x) - 2 * x * std::sin(k * x)) * damping;
    by_last += std::sin(WAVES * x) * damping;
    total += std::fabs(numbers->by_x[i] - by_x);
  }
  total += std::fabs(numbers->by_amplitudes[WAVES - 1] - by_last);
  std::printf("the slopes differ from the closed form by %.1e in all\n", total);
  return !(total < 1e-3);
}
