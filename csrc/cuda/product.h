// Matrix products and all three passes of a convolution, as one kind of product. Its factors are never laid
// out as matrices: an element's address is the sum of its row's place and its column's.
#pragma once

#include "cuda/schedule.h"
#include "cuda/walk.h"

namespace mlcore::cuda {

// An offset and, within an image, a row and a column. They wrap around, so a negative row is a large one.
struct Place {
  uint32_t offset = 0, row = 0, column = 0;

  Place() = default;
  MLCORE_PORTABLE Place(Index offset, Index row = 0, Index column = 0)
      : offset(offset), row(row), column(column) {}
};

// The rows or the columns of a factor, as three nested loops.
struct Axis {
  static constexpr uint32_t kOutside = 1 << 30;  // a row that no image has, even when two are added

  struct Loop {
    Index count;
    Place step;
  };

  Axis() = default;
  Axis(Place origin, Loop outer, Loop middle, Loop inner)
      : count(outer.count * middle.count * inner.count),
        middle(middle.count),
        inner(inner.count),
        origin(origin),
        steps{outer.step, middle.step, inner.step} {}
  static Axis line(Index count, Index step) { return {{}, {1, {}}, {1, {}}, {count, step}}; }

  MLCORE_PORTABLE Place at(uint32_t index, uint32_t start = 0) const {
    if (index >= count) return {0, kOutside, 0};
    const uint32_t k = inner.split(index), j = middle.split(index);
    const auto sum = [&](uint32_t Place::* part) {
      return origin.*part + index * steps[0].*part + j * steps[1].*part + k * steps[2].*part;
    };
    return {start + sum(&Place::offset), sum(&Place::row), sum(&Place::column)};
  }

  bool is_contiguous() const { return steps[2].offset == 1 && inner.divisor > 1; }
  // Whether its offsets are multiples of four, or with `in_quads` come in runs of four that start at those.
  bool is_aligned(bool in_quads) const {
    const bool has_quads = is_contiguous() && inner.divisor % 4 == 0 && !steps[2].row && !steps[2].column;
    return (origin.offset | steps[0].offset | steps[1].offset) % 4 == 0 &&
           (in_quads ? has_quads : steps[2].offset % 4 == 0);
  }

  uint32_t count = 0;
  Divider middle, inner;
  Place origin, steps[3];
};

// Outside the height and the width its elements are 0.
struct Factor {
  Axis side, depth;
  uint32_t height = 1, width = 1;
  // Filled in when the product is launched.
  const float* data = nullptr;
  bool runs_along_depth = false, has_quads = false;
};

// out[rows.at(i) + j] = sum over k of a(i, k) · b(j, k)
struct Piece {
  Factor a, b;
  Axis rows;
};

struct Product {
  Operand a, b, bias, out;
  std::vector<Instruction> epilogue;
  std::vector<Piece> pieces;  // all of one width; together they fill the result
  Index size, channels;       // of the whole result, as a matrix for stages
  // The pieces repeat: as further rows for a batch of matrices, or as further channels for groups.
  Index repeats = 1;
  bool repeats_across = false;
  Walk a_repeats = {}, b_repeats = {};
};

void schedule_product(const Product& product, Schedule& schedule);

}  // namespace mlcore::cuda
