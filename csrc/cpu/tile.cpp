#include "cpu/tile.h"

#include <array>

namespace mlcore::cpu {
namespace {

constexpr Index kMostTableRows = 8;  // each takes an integer register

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

// Computes `count` tiles, one below the other. Unless it is 0, `Pitch` is the distance between a's rows,
// which then need no register each.
template <int Rows, int Vectors, Index Pitch>
void multiply_tiles(const Panel& p, Index first_row, Index count) {
  Prefetcher* prefetcher = p.prefetcher;
  for (; count > 0; --count, first_row += Rows) {
    prefetcher = Prefetcher::busy(prefetcher);
    auto [ahead, ahead_step] = prefetcher ? prefetcher->take(p.segments * p.length)
                                          : Prefetcher::Run{reinterpret_cast<uintptr_t>(&p), 0};
    Vec sums[Rows][Vectors];
    Index offsets[Rows];
    MLCORE_UNROLL
    for (int r = 0; r < Rows; ++r) {
      offsets[r] = Pitch ? r * Pitch : p.a_rows[first_row + r] - p.a_rows[first_row];
      MLCORE_UNROLL
      for (int v = 0; v < Vectors; ++v) sums[r][v] = Vec{};
    }
    const float* b = p.b;
    for (Index segment = 0; segment < p.segments; ++segment, b += p.b_gap) {
      const float* a = p.a + p.a_rows[first_row] + p.a_segments[segment];
      for (const float* const end = b + p.length * p.b_step; b != end;
           b += p.b_step, a += p.a_step, ahead += ahead_step) {
        asm("" : "+r"(a));  // one pointer to advance for all rows
        prefetch(ahead);
        Vec columns[Vectors];
        MLCORE_UNROLL
        for (int v = 0; v < Vectors; ++v) columns[v] = load(b + v * kLanes);
        MLCORE_UNROLL
        for (int r = 0; r < Rows; ++r) {
          const Vec x = splat(a[offsets[r]]);
          MLCORE_UNROLL
          for (int v = 0; v < Vectors; ++v) sums[r][v] += x * columns[v];
        }
      }
    }
    write_tile(p, first_row, sums);
  }
}

using Tiles = void (*)(const Panel&, Index, Index);

constexpr Index kPitches[] = {1, 16, 32, 64};

// The tiles of one width.
struct Shapes {
  Index most_rows, pitched_rows;
  std::array<Tiles, kMostTableRows> by_rows;
  std::array<Tiles, std::size(kPitches)> by_pitch;
};

template <int Vectors>
constexpr Shapes shapes() {
  constexpr Index pitched = std::min<Index>(16, kRegisters * 3 / 4 / Vectors),
                  most = std::min(pitched, kMostTableRows);
  return [&]<int... Row, size_t... I>(std::integer_sequence<int, Row...>, std::index_sequence<I...>) {
    return Shapes{most,
                  pitched,
                  {multiply_tiles<Row + 1, Vectors, 0>...},
                  {multiply_tiles<pitched, Vectors, kPitches[I]>...}};
  }(std::make_integer_sequence<int, most>{}, std::make_index_sequence<std::size(kPitches)>{});
}

constexpr auto kShapes = []<int... V>(std::integer_sequence<int, V...>) {
  return std::array{shapes<V + 1>()...};
}(std::make_integer_sequence<int, kPanelVectors>{});

}  // namespace

void multiply(const Panel& panel, Index rows) {
  const Shapes& shapes = kShapes[(panel.columns - 1) / kLanes];
  Index done = 0;
  if (const Index* pitch = std::find(std::begin(kPitches), std::end(kPitches), panel.a_pitch);
      pitch != std::end(kPitches)) {
    Index tiles = rows / shapes.pitched_rows;
    const Index rest = rows % shapes.pitched_rows;
    if (tiles && rest && 2 * rest < shapes.most_rows) --tiles;
    if (tiles) shapes.by_pitch[pitch - kPitches](panel, 0, tiles);
    done = tiles * shapes.pitched_rows, rows -= done;
    if (rows == 0) return;
  }
  if (rows <= shapes.most_rows) return shapes.by_rows[rows - 1](panel, done, 1);
  // Tiles get nearly equal heights, since a short one has too few sums to hide the arithmetic's latency.
  const Index tiles = ceil_div(rows, shapes.most_rows), height = rows / tiles, taller = rows % tiles;
  if (taller) shapes.by_rows[height](panel, done, taller);
  shapes.by_rows[height - 1](panel, done + taller * (height + 1), tiles - taller);
}

void multiply(Panel panel, Index rows, Batch batch) {
  Prefetcher* const outer = panel.prefetcher;
  for (; batch.count > 1;
       --batch.count, panel.a += batch.a_step, panel.b += batch.b_step, panel.c += batch.c_step) {
    Prefetcher next(outer);
    if (batch.is_distant) {
      next.add(panel.b + batch.b_step, batch.b_step);
      next.add(panel.a + batch.a_step, batch.a_step);
      next.add(panel.c + batch.c_step, batch.c_step);
      panel.prefetcher = &next;
    }
    multiply(panel, rows);
  }
  panel.prefetcher = outer;
  multiply(panel, rows);
}

}  // namespace mlcore::cpu
