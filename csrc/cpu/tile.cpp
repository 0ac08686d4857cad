#include "cpu/tile.h"

#include <array>

namespace mlcore::cpu {
namespace {

template <int Rows, int Vectors>
MLCORE_INLINE void write_tile(const Panel& p, Index first_row, Vec (&sums)[Rows][Vectors]) {
  const Index last_lanes = p.columns - (Vectors - 1) * kLanes;
  const auto read = [&](const float* row, int v) {
    return v < Vectors - 1 ? load(row + v * kLanes) : load(row + v * kLanes, last_lanes);
  };
  float* const c = p.c;
  const Index* const c_rows = p.c_rows + first_row;
  if (p.bias) {
    MLCORE_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const Vec bias = read(p.bias, v);
      MLCORE_UNROLL
      for (int r = 0; r < Rows; ++r) sums[r][v] += bias;
    }
  }
  if (p.accumulate) {
    MLCORE_UNROLL
    for (int r = 0; r < Rows; ++r) {
      MLCORE_UNROLL
      for (int v = 0; v < Vectors; ++v) sums[r][v] += read(c + c_rows[r], v);
    }
  }
  MLCORE_UNROLL
  for (int r = 0; r < Rows; ++r) {
    float* const row = c + c_rows[r];
    MLCORE_UNROLL
    for (int v = 0; v < Vectors - 1; ++v) store(row + v * kLanes, sums[r][v]);
    store(row + (Vectors - 1) * kLanes, sums[r][Vectors - 1], last_lanes);
  }
}

// Computes `count` tiles, one below the other.
template <int Rows, int Vectors>
void multiply_tiles(const Panel& p, Index first_row, Index count) {
  const Index a_step = p.a_step, b_step = p.b_step;
  for (; count > 0; --count, first_row += Rows) {
    Vec sums[Rows][Vectors];
    const float* a[Rows];
    MLCORE_UNROLL
    for (int r = 0; r < Rows; ++r) {
      a[r] = p.a + p.a_rows[first_row + r];
      MLCORE_UNROLL
      for (int v = 0; v < Vectors; ++v) sums[r][v] = Vec{};
    }
    const float* b = p.b;
    for (Index segment = 0; segment < p.segments; ++segment) {
      Index at = p.a_segments[segment];
      for (const float* const end = b + p.length * b_step; b != end; b += b_step, at += a_step) {
        asm("" : "+r"(at));  // one index for all rows, not a pointer to advance for each
        Vec columns[Vectors];
        MLCORE_UNROLL
        for (int v = 0; v < Vectors; ++v) columns[v] = load(b + v * kLanes);
        MLCORE_UNROLL
        for (int r = 0; r < Rows; ++r) {
          const Vec x = splat(a[r][at]);
          MLCORE_UNROLL
          for (int v = 0; v < Vectors; ++v) sums[r][v] += x * columns[v];
        }
      }
    }
    write_tile(p, first_row, sums);
  }
}

using Tiles = void (*)(const Panel&, Index, Index);

template <int Vectors, int... Row>
constexpr std::array<Tiles, tile_rows(1)> tiles_by_rows(std::integer_sequence<int, Row...>) {
  return {multiply_tiles<Row + 1, Vectors>...};
}

// By vectors - 1 and rows - 1.
constexpr auto kTiles = []<int... V>(std::integer_sequence<int, V...>) {
  return std::array{tiles_by_rows<V + 1>(std::make_integer_sequence<int, tile_rows(V + 1)>{})...};
}(std::make_integer_sequence<int, kPanelVectors>{});

}  // namespace

// Tiles get nearly equal heights, since a short one has too few sums to hide the arithmetic's latency.
void multiply(const Panel& panel, Index rows) {
  const Index vectors = ceil_div(panel.columns, kLanes);
  const Index tiles = ceil_div(rows, tile_rows(vectors));
  const Index height = rows / tiles, taller = rows % tiles;
  if (taller) kTiles[vectors - 1][height](panel, 0, taller);
  kTiles[vectors - 1][height - 1](panel, taller * (height + 1), tiles - taller);
}

}  // namespace mlcore::cpu
