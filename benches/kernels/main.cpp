// `main N M D SECONDS [CALLS]` checks a derivative against differences. It then prints the microseconds
// that the function and the derivative take, and the process's peak memory in KiB, after CALLS more.
#include "derivatives.h"
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <random>

#ifdef HESSIAN
constexpr bool IS_HESSIAN = true;
constexpr auto derivative = hessian_times_ones;
#else
constexpr bool IS_HESSIAN = false;
constexpr auto derivative = reverse_gradient;
#endif

using Numbers = std::vector<double>;

static Numbers random_numbers(int count) {
  static std::mt19937 random;
  Numbers numbers(count);
  for (double &number : numbers)
    number = random() / double(random.max()) - 0.5;
  return numbers;
}

// The median of batches of about a millisecond.
template <class Work> static double microseconds(double seconds, Work work) {
  auto time = [&](long calls) {
    auto start = std::chrono::steady_clock::now();
    for (long call = 0; call < calls; call++)
      work();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  long calls = 1 + 1e-3 / time(1);
  Numbers times;
  for (double spent = 0; spent < seconds || times.size() < 3; spent += times.back())
    times.push_back(time(calls));
  std::sort(times.begin(), times.end());
  return times[times.size() / 2] / calls * 1e6;
}

static bool is_right(const Numbers &x, const Numbers &data, int d) {
  int n = x.size(), m = data.size();
  Numbers dx(n), direction = random_numbers(n);
  derivative(x.data(), dx.data(), n, data.data(), m, d);
  auto at = [&](double along, double everywhere) {
    Numbers moved = x;
    for (int i = 0; i < n; i++)
      moved[i] += along * direction[i] + everywhere;
    return primal(moved.data(), n, data.data(), m, d);
  };
  // Small enough that no point changes its cluster.
  double h = 2e-6, slope = 0, size = 0;
  auto difference = [&](double shift) { return (at(h, shift) - at(-h, shift)) / (2 * h); };
  double expected = IS_HESSIAN ? (difference(h) - difference(-h)) / (2 * h) : difference(0);
  for (int i = 0; i < n; i++)
    slope += dx[i] * direction[i], size += std::fabs(dx[i] * direction[i]);
  return std::fabs(slope - expected) <= (IS_HESSIAN ? 1e-3 : 1e-6) * size;
}

// getrusage would count the parent's memory too.
static long peak_memory() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  long kibibytes = 0;
  status >> kibibytes;
  return kibibytes;
}

int main(int count, char **arguments) {
  int n = std::atoi(arguments[1]), m = std::atoi(arguments[2]), d = std::atoi(arguments[3]);
  double seconds = std::atof(arguments[4]);
  Numbers x = random_numbers(n), data = random_numbers(m);
  // Rust takes no null pointer for an empty array.
  data.reserve(1);
  if (!is_right(x, data, d))
    return std::fprintf(stderr, "wrong derivative\n"), 1;
  Numbers dx(n);
  volatile double kept;
  double plain = microseconds(seconds / 3, [&] { kept = primal(x.data(), n, data.data(), m, d); });
  double derived = microseconds(seconds, [&] { derivative(x.data(), dx.data(), n, data.data(), m, d); });
  for (long calls = count > 5 ? std::atol(arguments[5]) : 0; calls > 0; calls--)
    derivative(x.data(), dx.data(), n, data.data(), m, d);
  std::printf("%g %g %ld\n", plain, derived, peak_memory());
}
