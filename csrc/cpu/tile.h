// The register-tile core that GEMM and all three passes of convolution are made of.
#pragma once

#include "cpu/schedule.h"
#include "cpu/simd.h"

namespace mlcore::cpu {

// A tile's sums take three quarters of the registers. A panel is as wide as the widest tile.
constexpr Index kPanelVectors = kRegisters / 8;
constexpr Index kPanel = kPanelVectors * kLanes;

constexpr Index tile_rows(Index vectors) { return std::min<Index>(12, kRegisters * 3 / 4 / vectors); }

// c[row][column] = sum over segments s and steps t of a[row][s][t] · b[s · length + t][column].
// Rows and segments are placed by tables of offsets, so `a` can be a matrix or the patches of an image.
struct Panel {
  const float* a;
  const Index* a_rows;
  const Index* a_segments;
  Index a_step;
  Index segments, length;
  const float* b = nullptr;  // its rows are read in whole vectors
  Index b_step = 0;
  float* c = nullptr;
  const Index* c_rows;
  Index columns = 0;            // up to kPanel
  const float* bias = nullptr;  // by column; may be null
  bool accumulate = false;      // add to what c holds
};

void multiply(const Panel& panel, Index rows);

// Columns cut into panels of nearly equal width: 80 columns are better as 48 + 32 than as 64 + 16.
struct Panels {
  explicit Panels(Index columns) : columns(columns), count(ceil_div(columns, kPanel)) {}
  Range operator[](Index panel) const { return Part{panel, count}.of(columns, kLanes); }

  Index columns, count;
};

// About how long the core takes, for deciding how to split work.
inline double multiply_cycles(double rows, Index columns, double depth) {
  return rows * ceil_div(columns, kLanes) * (depth + 4) / 2;
}

// Parts laid over a matrix as a grid.
struct Grid {
  Index row_parts, column_parts;

  // The grid whose busiest part costs least, by cost(rows, columns).
  template <class Cost>
  static Grid cheapest(Index parts, Index rows, Index columns, Cost cost) {
    const auto busiest = [&](Grid grid) {
      return cost(ceil_div(rows, grid.row_parts), round_up(ceil_div(columns, grid.column_parts), kLanes));
    };
    Grid best{parts, 1};
    for (Index across = 2; across <= parts; ++across)
      if (const Grid grid{parts / across, across}; busiest(grid) < busiest(best)) best = grid;
    return best;
  }

  Index parts() const { return row_parts * column_parts; }
  Part row_part(Part part) const { return {part.index / column_parts, row_parts}; }
  Part column_part(Part part) const { return {part.index % column_parts, column_parts}; }
};

}  // namespace mlcore::cpu
