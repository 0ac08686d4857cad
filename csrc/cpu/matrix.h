// Strided matrices, and copying them into rows.
#pragma once

#include "cpu/schedule.h"
#include "cpu/simd.h"

namespace mlcore::cpu {

struct Matrix {
  const float* data;
  Index row_step, column_step;

  Matrix from(Index row, Index column) const {
    return {data + row * row_step + column * column_step, row_step, column_step};
  }
  Matrix transposed() const { return {data, column_step, row_step}; }
};

// to[row · to_step + column] = from[row][column].
void copy_matrix(Matrix from, Index rows, Index columns, float* to, Index to_step);

// The same, but fills each row with zeros up to a whole number of vectors, as the tile core reads them.
void pack_matrix(Matrix from, Index rows, Index columns, float* to, Index to_step);

}  // namespace mlcore::cpu
