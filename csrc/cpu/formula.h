// Formulas as loops over contiguous values. The element-wise kernel and the epilogues of GEMM and
// convolution run the same loops.
#pragma once

#include <string_view>

#include "cpu/schedule.h"
#include "cpu/simd.h"

namespace mlcore::cpu {

constexpr int kMostOperands = 11;

// Contiguous values or, with a mask of 0, one vector that repeats.
template <class T>
struct SpanOf {
  T* data;
  Index mask;
  T* at(Index i) const { return data + (i & mask); }
};
using Span = SpanOf<float>;

// spans[0] is the result.
template <class T>
using LoopOf = void(const SpanOf<T>* spans, Index count);
using Loop = LoopOf<float>;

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
