// Combining the values of a block's threads, always in the same order.
#pragma once

#include <cstring>

#include "cuda/launch.h"

namespace mlcore::cuda {

// Shared memory with room for a value from each thread.
template <int Threads = kBlockThreads>
struct alignas(16) Exchange {
  char bytes[Threads * 16];
};

template <class T>
MLCORE_DEVICE T from_other_lane(T value, int flipped_bits) {
  uint32_t words[sizeof(T) / 4];
  memcpy(words, &value, sizeof value);
#pragma unroll
  for (uint32_t& word : words) word = __shfl_xor_sync(0xffffffff, word, flipped_bits);
  memcpy(&value, words, sizeof value);
  return value;
}

// Each run of `span` threads is a group, in which those that are a multiple of `step` apart all get the join
// of their values. Both are powers of two, `join` is commutative, and the whole block must call this.
template <class T, int Threads, class Join>
MLCORE_DEVICE T combine(T value, int step, int span, Exchange<Threads>& exchange, Join join) {
  static_assert(sizeof(T) <= 16);
  for (; step < span && step < kWarp; step *= 2) value = join(value, from_other_lane(value, step));
  if (step >= span) return value;
  T* const all = reinterpret_cast<T*>(exchange.bytes);
  all[threadIdx.x] = value;
  __syncthreads();
  const T* const group = all + (threadIdx.x & ~(span - 1)) + (threadIdx.x & (step - 1));
  value = group[0];
  for (int i = step; i < span; i += step) value = join(value, group[i]);
  __syncthreads();
  return value;
}

struct Plus {
  template <class T>
  MLCORE_DEVICE T operator()(T a, T b) const {
    return a + b;
  }
};

struct alignas(16) TwoSums {
  double first, second;
  MLCORE_DEVICE TwoSums operator+(TwoSums other) const {
    return {first + other.first, second + other.second};
  }
};

}  // namespace mlcore::cuda
