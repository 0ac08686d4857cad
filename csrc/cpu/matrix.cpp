#include "cpu/matrix.h"

namespace mlcore::cpu {
namespace {

template <bool padded>
MLCORE_INLINE void put(float* to, Vec v, Index lanes) {
  padded ? store(to, v) : store(to, v, lanes);
}

// One square of a matrix whose columns are contiguous.
template <bool padded>
MLCORE_INLINE void transpose_square(Matrix from, Index rows, Index columns, float* to, Index to_step) {
  Vec square[kLanes];
  MLCORE_UNROLL
  for (Index i = 0; i < kLanes; ++i)
    square[i] = i < columns ? load(from.data + i * from.column_step, rows) : Vec{};
  transpose(square);
  MLCORE_UNROLL
  for (Index i = 0; i < kLanes; ++i)
    if (i < rows) put<padded>(to + i * to_step, square[i], columns);
}

template <bool padded>
void copy(Matrix from, Index rows, Index columns, float* to, Index to_step) {
  if (from.column_step == 1 || columns == 1) {
    for (Index row = 0; row < rows; ++row, from.data += from.row_step, to += to_step)
      for_vectors(columns,
                  [&](Index i, Index lanes) { put<padded>(to + i, load(from.data + i, lanes), lanes); });
  } else if (from.row_step == 1) {
    for (Index column = 0; column < columns; column += kLanes) {
      const Index width = std::min(kLanes, columns - column);
      Index row = 0;
      if (width == kLanes)
        for (; row + kLanes <= rows; row += kLanes)
          transpose_square<padded>(from.from(row, column), kLanes, kLanes, to + row * to_step + column,
                                   to_step);
      for (; row < rows; row += kLanes)
        transpose_square<padded>(from.from(row, column), std::min(kLanes, rows - row), width,
                                 to + row * to_step + column, to_step);
    }
  } else {
    for (Index row = 0; row < rows; ++row, to += to_step) {
      for (Index column = 0; column < columns; ++column) to[column] = *from.from(row, column).data;
      if (padded) std::fill(to + columns, to + round_up(columns, kLanes), 0.0f);
    }
  }
}

}  // namespace

void copy_matrix(Matrix from, Index rows, Index columns, float* to, Index to_step) {
  copy<false>(from, rows, columns, to, to_step);
}

void pack_matrix(Matrix from, Index rows, Index columns, float* to, Index to_step) {
  copy<true>(from, rows, columns, to, to_step);
}

}  // namespace mlcore::cpu
