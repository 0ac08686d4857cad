// The register-tile core that GEMM and all three passes of convolution are made of.
#pragma once

#include "cpu/prefetcher.h"
#include "cpu/simd.h"

namespace mlcore::cpu {

// A tile's sums take three quarters of the registers. A panel is as wide as the widest tile.
constexpr Index kPanelVectors = kRegisters / 8;
constexpr Index kPanel = kPanelVectors * kLanes;

inline constexpr Index kOrigin[] = {0};

// c[row][column] = sum over segments s and steps t of a[row][s][t] · b[s · length + t][column].
// Rows and segments are placed by tables of offsets, so `a` can be a matrix or the patches of an image.
struct Panel {
  const float* a = nullptr;
  const Index* a_rows;
  Index a_pitch = 0;  // the distance between those rows, if it is always the same
  const Index* a_segments = kOrigin;
  Index a_step = 1;
  Index segments = 1, length = 0;
  const float* b = nullptr;  // its rows are read in whole vectors
  Index b_step = 0;
  Index b_gap = 0;  // skipped after each segment
  float* c = nullptr;
  const Index* c_rows;
  Index columns = 0;            // up to kPanel
  const float* bias = nullptr;  // by column; may be null
  bool accumulate = false;      // add to what c holds
  Prefetcher* prefetcher = nullptr;
};

// Products of one shape, whose operands lie at these steps.
struct Batch {
  Index count = 1, a_step = 0, b_step = 0, c_step = 0;
  bool is_distant = false;  // too large for L2, so each product prefetches for the next
};

inline Indices multiples(Index count, Index step) {
  Indices offsets(count);
  for (Index i = 0; i < count; ++i) offsets[i] = i * step;
  return offsets;
}

void multiply(const Panel& panel, Index rows);
void multiply(Panel panel, Index rows, Batch batch);

// Columns cut into panels of nearly equal width: 80 columns are better as 48 + 32 than as 64 + 16.
struct Panels {
  explicit Panels(Range columns, Index widest = kPanel)
      : columns(columns), count(ceil_div(columns.size(), widest)) {}
  Range operator[](Index panel) const { return Part{panel, count}.of(columns, kLanes); }

  Range columns;
  Index count;
};

// About how long the core takes, for deciding how to split work.
inline double multiply_cycles(double rows, Index columns, double depth) {
  return rows * ceil_div(columns, kLanes) * (depth + 4) / 2;
}

// Parts laid over a matrix as a grid.
struct Grid {
  Index row_parts, column_parts;

  // The grid that ends soonest, where a part takes cost(rows, columns). There may be more parts than threads.
  template <class Cost>
  static Grid choose(Schedule& schedule, Index rows, Index columns, Cost cost) {
    const Index most_across = ceil_div(columns, kLanes),
                team = schedule.split(cost(rows, columns), rows * most_across);
    Grid best{1, 1};
    double soonest = INFINITY;
    for (Index turns = 1; turns <= (team > 1 ? Schedule::kMostTurns : 1); turns *= 2)
      for (Index across = 1; across <= std::min(team * turns, most_across); ++across) {
        const Grid grid{std::min(rows, team * turns / across), across};
        const double cycles = cost(ceil_div(rows, grid.row_parts), grid.most_columns(columns));
        if (const double end = Schedule::duration(grid.parts(), team, cycles); end < soonest)
          best = grid, soonest = end;
      }
    return best;
  }

  Index most_columns(Index columns) const { return round_up(ceil_div(columns, column_parts), kLanes); }
  Index parts() const { return row_parts * column_parts; }
  Part row_part(Part part) const { return {part.index / column_parts, row_parts}; }
  Part column_part(Part part) const { return {part.index % column_parts, column_parts}; }
};

}  // namespace mlcore::cpu
