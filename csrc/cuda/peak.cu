// The most arithmetic that the GPU can do in float32.
#include <algorithm>

#include "cuda/kernels.h"
#include "cuda/launch.h"

namespace mlcore::cuda {
namespace {

struct MultiplyAdds {
  static constexpr int kChains = 16, kRounds = 2048;

  float factor, *out;  // `out` is never written, but the compiler can't know that

  MLCORE_DEVICE void operator()() const {
    float chains[kChains], total = 0;
#pragma unroll
    for (int i = 0; i < kChains; ++i) chains[i] = i + threadIdx.x;
#pragma unroll 16
    for (int round = 0; round < kRounds; ++round)
#pragma unroll
      for (float& x : chains) x = x * factor + 1;
#pragma unroll
    for (float x : chains) total += x;
    if (total < 0) *out = total;
  }
};

}  // namespace

double measure_peak_gflops(int multiprocessors) {
  const Index blocks = 16 * multiprocessors;
  runtime::Event start(true), end(true);
  double least = INFINITY;
  for (int attempt = 0; attempt < 10; ++attempt) {
    start.record();
    runtime::launch(launch(MultiplyAdds{0.5f, nullptr}, blocks));
    end.record();
    least = std::min(least, end.seconds_since(start));
  }
  return 2e-9 * blocks * kBlockThreads * MultiplyAdds::kChains * MultiplyAdds::kRounds / least;
}

}  // namespace mlcore::cuda
