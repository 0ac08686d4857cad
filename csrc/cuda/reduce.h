// Reductions over the middle of a dense input seen as (outer, length, inner). Where there are too few outputs
// to fill the GPU, blocks split the length, and a second launch joins their results in order.
#pragma once

#include "cuda/combine.h"
#include "cuda/schedule.h"
#include "cuda/walk.h"

namespace mlcore::cuda {

// A reducer has a `Value` to join, reads one from the input by its offset or by its place along the length
// and the inner dimension, and writes the result.
template <class Input, class Total, class Output>
struct Sum {
  using Value = Total;
  const Input* x;
  Output* out;

  MLCORE_DEVICE Value identity() const { return 0; }
  MLCORE_DEVICE Value read(uint32_t offset, int, int) const { return x[offset]; }
  MLCORE_DEVICE Value operator()(Value a, Value b) const { return a + b; }
  MLCORE_DEVICE void write(uint32_t offset, Value sum) const { out[offset] = sum; }
};

using FloatSum = Sum<float, double, float>;

// A group of `span` threads takes `width` neighbouring outputs, and one part of their length.
template <class Reducer>
struct Reduce {
  using Value = typename Reducer::Value;
  using Shared = Exchange<>;

  Reducer reducer;
  const Value* earlier;  // the first launch's results, in place of the input
  Value* partials;       // in place of the output
  uint32_t outer, length, inner, part_length;
  int width, span;
  Divider strips, parts;

  MLCORE_DEVICE void operator()() const {
    uint32_t slab = blockIdx.x * (kBlockThreads / span) + threadIdx.x / span;
    const uint32_t member = threadIdx.x % span, column = strips.split(slab) * width + member % width,
                   part = parts.split(slab);
    const bool is_inside = slab < outer && column < inner;
    const uint32_t end = is_inside ? min(length, (part + 1) * part_length) : 0;
    Value value = reducer.identity();
#pragma unroll 8
    for (uint32_t i = part * part_length + member / width; i < end; i += span / width) {
      const uint32_t offset = (slab * length + i) * inner + column;
      value = reducer(value, earlier ? earlier[offset] : reducer.read(offset, i, column));
    }
    value = combine(value, width, span, shared<Shared>(), reducer);
    if (!is_inside || member >= static_cast<uint32_t>(width)) return;
    if (partials)
      partials[(slab * parts.divisor + part) * inner + column] = value;
    else
      reducer.write(slab * inner + column, value);
  }
};

// `make_reducer(frame)` gives the reducer.
template <class MakeReducer>
void schedule_reduction(Index outer, Index length, Index inner, Schedule& schedule, MakeReducer make_reducer,
                        const Operand& earlier = {}) {
  using Kernel = Reduce<std::invoke_result_t<MakeReducer, const Frame&>>;
  constexpr Index kFewTerms = 4, kManyTerms = 32;  // for one thread
  if (outer * inner == 0) return;
  const int width = power_of_two(inner, 1, kWarp);
  const Index strips = ceil_div(inner, width),
              wanted_threads = schedule.machine.multiprocessors * Index{2048};
  const Index helpers =
      std::min(ceil_div(length, kFewTerms), std::max<Index>(kWarp / width, wanted_threads / (outer * inner)));
  const int span = width * power_of_two(helpers, 1, kBlockThreads / width);
  const bool is_long = !earlier && length > kManyTerms * span / width;
  const Index parts = is_long ? std::max<Index>(1, helpers * width / span / 2) : 1;
  const Operand partials =
      parts > 1 ? schedule.scratch<typename Kernel::Value>(outer * parts * inner) : Operand{};
  schedule.add([=](const Frame& frame) {
    return launch_each(
        Kernel{make_reducer(frame), frame.read<typename Kernel::Value>(earlier),
               frame.write<typename Kernel::Value>(partials), static_cast<uint32_t>(outer),
               static_cast<uint32_t>(length), static_cast<uint32_t>(inner),
               static_cast<uint32_t>(ceil_div(length, parts)), width, span, Divider(strips), Divider(parts)},
        outer * parts * strips * span);
  });
  if (partials) schedule_reduction(outer, parts, inner, schedule, make_reducer, partials);
}

}  // namespace mlcore::cuda
