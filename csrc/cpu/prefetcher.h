// Asks for the memory that a kernel will need next, a little at a time, so that the wait overlaps with
// arithmetic.
#pragma once

#include "cpu/matrix.h"

namespace mlcore::cpu {

MLCORE_INLINE void prefetch(uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
}

class Prefetcher {
 public:
  // `then` takes over once this one is done.
  explicit Prefetcher(Prefetcher* then = nullptr) : then_(then) {}

  // `rows` runs of `length` values, `step` apart.
  void add(const float* data, Index length, Index rows = 1, Index step = 0) {
    if (length == step) length *= std::exchange(rows, 1);
    if (count_ < kMostStreams && length > 0 && rows > 0)
      streams_[count_++] = {reinterpret_cast<uintptr_t>(data), length * 4, rows, step * 4, 0};
  }

  void add(Matrix matrix, Index rows, Index columns) {
    if (matrix.column_step == 1) return add(matrix.data, columns, rows, matrix.row_step);
    if (matrix.row_step == 1) add(matrix.data, rows, columns, matrix.column_step);
  }

  bool is_done() const { return current_ == count_; }

  // The first in line that has work left, or null.
  static Prefetcher* busy(Prefetcher* first) {
    while (first && first->is_done()) first = first->then_;
    return first;
  }

  // Addresses for a loop to prefetch, one in each of its steps.
  struct Run {
    uintptr_t address;
    Index step;
  };

  // The share of a loop of this many steps. Short rows can't make one run, and are asked for at once.
  MLCORE_INLINE Run take(Index steps) {
    Stream& stream = streams_[current_];
    const uintptr_t address = stream.row + stream.done;
    if (stream.done + steps * kLine < stream.length) return stream.done += steps * kLine, Run{address, kLine};
    if (stream.rows > 1) return fetch(std::min(steps, kMostAtOnce)), Run{address, 0};
    ++current_;
    return {address, ceil_div(stream.length - stream.done, std::max<Index>(steps, 1))};
  }

  __attribute__((noinline)) void fetch(Index lines) {
    while (lines > 0 && !is_done()) {
      Stream& stream = streams_[current_];
      Index done = stream.done;
      for (; lines > 0 && done < stream.length; --lines, done += kLine) prefetch(stream.row + done);
      stream.done = done < stream.length ? done : 0;
      if (done < stream.length) return;
      --stream.rows ? void(stream.row += stream.step) : void(++current_);
    }
  }

  static constexpr Index kMostAtOnce = 48;  // more lines than this would stall the processor

 private:
  static constexpr Index kLine = 64, kMostStreams = 12;

  struct Stream {  // in bytes
    uintptr_t row;
    Index length, rows, step, done;
  } streams_[kMostStreams];
  Prefetcher* then_;
  Index count_ = 0, current_ = 0;
};

}  // namespace mlcore::cpu
