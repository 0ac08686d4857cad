// Tensor cores' fragments, which a whole warp holds and uses together. The left factor lies by columns, and
// the others by rows. The emulator has its own version of this file.
#pragma once

#include <cuda_bf16.h>
#include <mma.h>

#include "cuda/intrinsics.h"

namespace mlcore::cuda {

#if __CUDA_ARCH__ >= 800
constexpr bool kCompilesForTensorCores = true;

namespace wmma = nvcuda::wmma;

template <class Stored, class Operand, int Depth>
struct Fragments {
  using Element = Stored;
  static constexpr int kDepth = Depth;

  template <class Role, class Layout>
  struct Factor {
    wmma::fragment<Role, 16, 16, Depth, Operand, Layout> fragment;
    MLCORE_DEVICE void load(const Stored* from, int step) { wmma::load_matrix_sync(fragment, from, step); }
  };
  using Left = Factor<wmma::matrix_a, wmma::col_major>;
  using Right = Factor<wmma::matrix_b, wmma::row_major>;

  struct Sums {
    wmma::fragment<wmma::accumulator, 16, 16, Depth, float> fragment;
    MLCORE_DEVICE Sums() { wmma::fill_fragment(fragment, 0); }
    MLCORE_DEVICE void add_product(const Left& a, const Right& b) {
      wmma::mma_sync(fragment, a.fragment, b.fragment, fragment);
    }
    MLCORE_DEVICE void store(float* to, int step) const {
      wmma::store_matrix_sync(to, fragment, step, wmma::mem_row_major);
    }
  };
};

struct Tf32 : Fragments<float, wmma::precision::tf32, 8> {
  MLCORE_DEVICE static float rounded(float x) { return wmma::__float_to_tf32(x); }
};

struct Bf16 : Fragments<__nv_bfloat16, __nv_bfloat16, 16> {
  MLCORE_DEVICE static __nv_bfloat16 rounded(float x) { return __float2bfloat16(x); }
};
#else  // the host and older GPUs need only the elements' sizes
constexpr bool kCompilesForTensorCores = false;

struct Tf32 {
  using Element = float;
  struct Sums {};
};

struct Bf16 {
  using Element = uint16_t;
  struct Sums {};
};
#endif

}  // namespace mlcore::cuda
