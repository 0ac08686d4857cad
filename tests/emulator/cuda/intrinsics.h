// CUDA's built-in names for the host's compiler, in place of csrc/cuda/intrinsics.h.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "fibres.h"

#define __device__
#define MLCORE_DEVICE inline
#define MLCORE_NEVER_INLINE

using emulator::blockIdx, emulator::threadIdx;
using std::abs, std::exp, std::exp2, std::expm1, std::log, std::min, std::sqrt;

// A GPU faults on a vector that isn't aligned, so copying one checks that.
template <class T>
struct alignas(16) Vector {
  T x, y, z, w;

  Vector(T x, T y, T z, T w) : x(x), y(y), z(z), w(w) {}
  Vector(const Vector& other) { *this = other; }
  void operator=(const Vector& other) {
    emulator::check_alignment(this, 16), emulator::check_alignment(&other, 16);
    x = other.x, y = other.y, z = other.z, w = other.w;
  }
};
using float4 = Vector<float>;
using uint4 = Vector<uint32_t>;

inline float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }
inline uint4 make_uint4(uint32_t x, uint32_t y, uint32_t z, uint32_t w) { return {x, y, z, w}; }

inline void __syncthreads() { emulator::wait_for_block(); }
inline void __threadfence_system() {}
inline uint32_t __shfl_xor_sync(uint32_t, uint32_t value, int flipped) {
  return emulator::swap_within_warp(value, flipped);
}
inline int __ffs(int x) { return __builtin_ffs(x); }
inline float __int_as_float(int x) { return std::bit_cast<float>(x); }
inline int __float_as_int(float x) { return std::bit_cast<int>(x); }

inline int atomicCAS(int* address, int expected, int value) {
  const int found = *address;
  if (found == expected) *address = value;
  return found;
}

namespace mlcore::cuda {

template <class Shared>
Shared& shared() {
  return *reinterpret_cast<Shared*>(emulator::shared_memory);
}

template <class Kernel, int Threads, int Resident>
void entry(const void* arguments) {
  (*static_cast<const Kernel*>(arguments))();
}

}  // namespace mlcore::cuda
