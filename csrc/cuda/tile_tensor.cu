// Cores that round their operands to TF32 or bfloat16, multiply on tensor cores, and sum in float32.
#include "cuda/tile.h"
#include "cuda/wmma.h"

namespace mlcore::cuda {
namespace {

// A warp keeps `WarpRows` × 32 sums, in fragments of 16 × 16.
template <class Format, int Rows, int Columns, int Depth, int WarpRows, int Resident>
class TensorCore {
  static constexpr int kDown = WarpRows / 16, kAcross = 2, kWarpsAcross = Columns / 32;

 public:
  using Element = typename Format::Element;
  static constexpr int kRows = Rows, kColumns = Columns, kDepth = Depth, kSlices = 1;
  static constexpr int kThreads = Rows / WarpRows * kWarpsAcross * kWarp, kResident = Resident;
  static constexpr bool kIsAvailable = kCompilesForTensorCores;

  MLCORE_PORTABLE static constexpr int offset(int side, int k) { return k * (side + 16 / sizeof(Element)); }
  MLCORE_DEVICE static Element rounded(float x) { return Format::rounded(x); }
  MLCORE_DEVICE static void put(Element* to, Quad x) {
    struct alignas(4 * sizeof(Element)) Four {
      Element lanes[4];
    };
    *reinterpret_cast<Four*>(to) = {rounded(x[0]), rounded(x[1]), rounded(x[2]), rounded(x[3])};
  }

  MLCORE_DEVICE void multiply(const Element* a, const Element* b) {
#pragma unroll
    for (int k = 0; k < Depth; k += Format::kDepth) {
      typename Format::Right across[kAcross];
#pragma unroll
      for (int j = 0; j < kAcross; ++j)
        across[j].load(b + offset(Columns, k) + column() + 16 * j, offset(Columns, 1));
#pragma unroll
      for (int i = 0; i < kDown; ++i) {
        typename Format::Left down;
        down.load(a + offset(Rows, k) + row() + 16 * i, offset(Rows, 1));
#pragma unroll
        for (int j = 0; j < kAcross; ++j) sums_[i][j].add_product(down, across[j]);
      }
    }
  }

  MLCORE_DEVICE void store(float* tile, int step) const {
#pragma unroll
    for (int i = 0; i < kDown; ++i)
#pragma unroll
      for (int j = 0; j < kAcross; ++j)
        sums_[i][j].store(tile + (row() + 16 * i) * step + column() + 16 * j, step);
  }

 private:
  MLCORE_DEVICE static int row() { return threadIdx.x / kWarp / kWarpsAcross * WarpRows; }
  MLCORE_DEVICE static int column() { return threadIdx.x / kWarp % kWarpsAcross * 32; }

  typename Format::Sums sums_[kDown][kAcross];
};

}  // namespace

std::vector<Tiling> tensor_tilings() {
  return {
      tiling<TensorCore<Tf32, 128, 128, 16, 64, 2>>(Precision::tf32),
      tiling<TensorCore<Tf32, 64, 64, 32, 32, 4>>(Precision::tf32),
      tiling<TensorCore<Tf32, 128, 32, 16, 32, 4>>(Precision::tf32),
      tiling<TensorCore<Bf16, 128, 128, 16, 64, 2>>(Precision::bf16),
      tiling<TensorCore<Bf16, 64, 64, 32, 32, 4>>(Precision::bf16),
      tiling<TensorCore<Bf16, 128, 32, 16, 32, 4>>(Precision::bf16),
  };
}

}  // namespace mlcore::cuda
