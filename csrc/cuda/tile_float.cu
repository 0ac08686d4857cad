// Cores that multiply in float32. A thread keeps `Down` × `Across` sums in registers.
#include "cuda/tile.h"

namespace mlcore::cuda {
namespace {

template <int Rows, int Columns, int Depth, int Down, int Across, int Slices, int Resident>
class FloatCore {
  static constexpr int kThreadsDown = Rows / Down, kThreadsAcross = Columns / Across;
  static constexpr int kSliceThreads = kThreadsDown * kThreadsAcross, kSliceDepth = Depth / Slices;
  static constexpr int kWarpAcross = kThreadsAcross < 8 ? kThreadsAcross : 8;  // a warp reads 128 bytes of b at most
  static_assert(kSliceDepth % 4 == 0);

 public:
  using Element = float;
  static constexpr int kRows = Rows, kColumns = Columns, kDepth = Depth, kSlices = Slices;
  static constexpr int kThreads = kSliceThreads * Slices, kResident = Resident;
  static constexpr bool kIsAvailable = true;

  // Each four lines start eight banks further on.
  MLCORE_PORTABLE static constexpr int offset(int side, int k) { return k * side + k / 4 * 8; }
  MLCORE_DEVICE static float rounded(float x) { return x; }
  MLCORE_DEVICE static void put(float* to, Quad x) { cuda::store(to, x); }

  MLCORE_DEVICE void multiply(const float* a, const float* b) {
    a += slice() * offset(Rows, kSliceDepth) + row(), b += slice() * offset(Columns, kSliceDepth) + column();
#pragma unroll
    for (int k = 0; k < kSliceDepth; ++k) {
      Quad down[Down / 4], across[Across / 4];
#pragma unroll
      for (int i = 0; i < Down / 4; ++i) down[i] = load(a + offset(Rows, k) + i * 4 * kThreadsDown);
#pragma unroll
      for (int j = 0; j < Across / 4; ++j) across[j] = load(b + offset(Columns, k) + j * 4 * kThreadsAcross);
#pragma unroll
      for (int i = 0; i < Down; ++i)
#pragma unroll
        for (int j = 0; j < Across; ++j) sums_[i][j / 4][j % 4] += down[i / 4][i % 4] * across[j / 4][j % 4];
    }
  }

  MLCORE_DEVICE void store(float* tile, int step) const {
    tile += (slice() * Rows + row()) * step + column();
#pragma unroll
    for (int i = 0; i < Down; ++i)
#pragma unroll
      for (int j = 0; j < Across / 4; ++j)
        cuda::store(tile + (i / 4 * 4 * kThreadsDown + i % 4) * step + j * 4 * kThreadsAcross, sums_[i][j]);
  }

 private:
  // Of the thread's first 4 × 4 sums.
  MLCORE_DEVICE static int slice() { return Slices > 1 ? threadIdx.x / kSliceThreads : 0; }
  MLCORE_DEVICE static int row() { return threadIdx.x / kWarpAcross % kThreadsDown * 4; }
  MLCORE_DEVICE static int column() {
    return (threadIdx.x % kWarpAcross + threadIdx.x % kSliceThreads / (kWarpAcross * kThreadsDown) * kWarpAcross) * 4;
  }

  Quad sums_[Down][Across / 4] = {};
};

template <int... Shape>
Tiling float_tiling() {
  return tiling<FloatCore<Shape...>>(Precision::float32);
}

}  // namespace

std::vector<Tiling> float_tilings() {
  return {
      float_tiling<128, 128, 16, 8, 8, 1, 2>(),
      float_tiling<128, 128, 8, 8, 8, 1, 2>(),
      float_tiling<128, 64, 16, 8, 8, 1, 3>(),
      float_tiling<64, 64, 16, 8, 4, 1, 4>(),
      float_tiling<64, 64, 32, 8, 4, 2, 2>(),
      float_tiling<128, 32, 16, 8, 4, 1, 4>(),
      float_tiling<256, 16, 16, 8, 4, 1, 3>(),
      float_tiling<128, 16, 16, 4, 4, 1, 5>(),
      float_tiling<64, 16, 32, 4, 4, 2, 6>(),
      float_tiling<64, 32, 32, 4, 4, 2, 3>(),
      float_tiling<32, 32, 64, 4, 4, 4, 3>(),
      float_tiling<16, 16, 128, 4, 4, 16, 3>(),
      float_tiling<32, 16, 64, 4, 4, 4, 4>(),
  };
}

}  // namespace mlcore::cuda
