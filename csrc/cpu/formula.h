// Formulas as loops over vectors. The element-wise kernel and the stages that are fused into other kernels
// run the same loops.
#pragma once

#include <string_view>

#include "cpu/schedule.h"
#include "cpu/simd.h"

namespace mlcore::cpu {

constexpr int kMostOperands = 11;

// Vectors that lie `step` apart. With a step of 0, one vector repeats.
template <class T>
struct SpanOf {
  T* data;
  Index step;
  T* at(Index vector) const { return data + vector * step; }
};
using Span = SpanOf<float>;

// Works on the first `lanes` lanes of each vector. spans[0] is the result.
template <class T>
using LoopOf = void(const SpanOf<T>* spans, Index vectors, Index lanes);
using Loop = LoopOf<float>;

// Runs a loop over `values` values, from spans whose vectors lie end to end or repeat.
template <class T>
void run_flat(LoopOf<T>* loop, const SpanOf<T>* spans, size_t span_count, Index values) {
  const Index whole = values / kLanes;
  if (whole) loop(spans, whole, kLanes);
  if (values % kLanes == 0) return;
  SpanOf<T> rest[kMostOperands];
  for (size_t i = 0; i < span_count; ++i) rest[i] = {spans[i].at(whole), 0};
  loop(rest, 1, values % kLanes);
}

// Calls body(vector, lanes), where `lanes` is a constant if the vectors are whole.
template <class Body>
MLCORE_INLINE void for_each_vector(Index vectors, Index lanes, Body body) {
  if (lanes == kLanes) {
    for (Index i = 0; i < vectors; ++i) body(i, kLanes);
  } else {
    for (Index i = 0; i < vectors; ++i) body(i, lanes);
  }
}

struct Formula {
  std::string_view name;
  Loop* loop;
  double cycles;  // for each vector
  LoopOf<int64_t>* integer_loop = nullptr;
};

const Formula& find_formula(std::string_view name);

// Optimizer updates, which write to their state's spans as well.
Loop sgd, sgd_momentum, sgd_nesterov, adam;

}  // namespace mlcore::cpu
