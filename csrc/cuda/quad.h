// Four floats, which is what a thread can move at once.
#pragma once

#include "cuda/intrinsics.h"

namespace mlcore::cuda {

struct alignas(16) Quad {
  float lanes[4];
  MLCORE_DEVICE float& operator[](int i) { return lanes[i]; }
  MLCORE_DEVICE float operator[](int i) const { return lanes[i]; }
};

MLCORE_DEVICE Quad splat(float x) { return {x, x, x, x}; }

MLCORE_DEVICE Quad load(const float* from) {
  const float4 x = *reinterpret_cast<const float4*>(from);
  return {x.x, x.y, x.z, x.w};
}

static __device__ Quad zeros;

// An address in global memory, or else that of a quad of zeros. A load from it needs no branch, so the next
// one needn't wait.
MLCORE_DEVICE const float* or_zeros(bool is_wanted, const float* address) {
  return is_wanted ? address : zeros.lanes;
}

MLCORE_DEVICE void store(float* to, Quad x) {
  *reinterpret_cast<float4*>(to) = make_float4(x[0], x[1], x[2], x[3]);
}

// These move the first `count` lanes, if it is less than four. The others read as 0.
MLCORE_DEVICE Quad load(const float* from, int count, bool is_aligned) {
  if (is_aligned && count >= 4) return load(from);
  Quad x;
#pragma unroll
  for (int i = 0; i < 4; ++i) x[i] = i < count ? from[i] : 0;
  return x;
}

MLCORE_DEVICE void store(float* to, Quad x, int count, bool is_aligned) {
  if (is_aligned && count >= 4) return store(to, x);
#pragma unroll
  for (int i = 0; i < 4; ++i)
    if (i < count) to[i] = x[i];
}

template <class Function, class... Quads>
MLCORE_DEVICE Quad by_lane(Function function, Quads... x) {
  return {function(x[0]...), function(x[1]...), function(x[2]...), function(x[3]...)};
}

MLCORE_DEVICE Quad operator+(Quad a, Quad b) { return {a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]}; }

}  // namespace mlcore::cuda
