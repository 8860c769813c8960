// A sum of damped waves. All threads share their amplitudes.
__device__ float wave(float x, const float *amplitudes, int count) {
  float sum = 0;
  for (int k = 0; k < count; k++)
    sum += amplitudes[k] * sinf((k + 1) * x);
  return sum * expf(-x * x);
}
