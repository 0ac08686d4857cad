// One matrix product as the GEMM kernels see it.
#pragma once

#include "cpu/matrix.h"
#include "cpu/stages.h"
#include "cpu/walk.h"

namespace mlcore::cpu {

// One side of a batch of products.
struct Factor {
  Operand operand;
  Walk batches;
  Index row_step, column_step;

  Matrix at(const Frame& frame, Index batch) const {
    return {frame.at(operand) + batches.offset(batch), row_step, column_step};
  }
  Factor transposed() const { return {operand, batches, column_step, row_step}; }
};

// c (batches, m, n) = a (m, k) · b (k, n) + bias (n), then the epilogue. `c` is contiguous. It is absent when
// the epilogue is all that needs it.
struct Product {
  Operand c, bias;
  Factor a, b;
  Index batches, m, n, k;
  Stages epilogue;
};

// Schedules the product and returns true, if it is too thin for tiles and laid out for another way.
bool schedule_thin(const Product& product, Schedule& schedule);

}  // namespace mlcore::cpu
