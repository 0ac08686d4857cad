// Tensor cores' fragments, in place of csrc/cuda/wmma.h. A lane keeps half a row of the sums, and reads the
// factors where they lie.
#pragma once

#include "cuda/intrinsics.h"

namespace mlcore::cuda {

constexpr bool kCompilesForTensorCores = true;

template <class Stored, int Depth>
struct Fragments {
  using Element = Stored;
  static constexpr int kDepth = Depth;

  static void check_layout(const void* matrix, size_t step_bytes) {
    emulator::check_alignment(matrix, 32);
    emulator::check_alignment(static_cast<const char*>(matrix) + step_bytes, 16);
  }

  struct Left {
    const Stored* data;
    int step;

    void load(const Stored* from, int its_step) {
      check_layout(data = from, (step = its_step) * sizeof(Stored));
    }
    float at(int i, int k) const {
      if constexpr (sizeof(Stored) == 2)
        return std::bit_cast<float>(uint32_t{data[k * step + i]} << 16);
      else
        return data[k * step + i];
    }
  };
  using Right = Left;

  struct Sums {
    int row = threadIdx.x % 32 / 2, column = threadIdx.x % 2 * 8;
    float values[8] = {};

    void add_product(const Left& a, const Right& b) {
      for (int k = 0; k < Depth; ++k)
        for (int j = 0; j < 8; ++j) values[j] += a.at(row, k) * b.at(column + j, k);
    }
    void store(float* to, int step) const {
      check_layout(to, step * sizeof(float));
      std::copy_n(values, 8, to + row * step + column);
    }
  };
};

// To the nearest, with ties away from zero.
struct Tf32 : Fragments<float, 8> {
  static float rounded(float x) {
    return x != x ? x : std::bit_cast<float>((std::bit_cast<uint32_t>(x) + 0x1000) & ~0x1fffu);
  }
};

// To the nearest, with ties to even.
struct Bf16 : Fragments<uint16_t, 16> {
  static uint16_t rounded(float x) {
    const uint32_t bits = std::bit_cast<uint32_t>(x);
    return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }
};

}  // namespace mlcore::cuda
