// Cutting a product into tiles and, where those are too few, its depth into splits. The choice depends on shapes
// and never on timings, and the splits are added in order, so results are repeatable.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "cuda/kernels.h"
#include "cuda/tile.h"

namespace mlcore::cuda {
namespace {

constexpr Index kMostAddedInEpilogue = 8;  // splits

struct Cut {
  Tiling tiling;
  Index splits;
};

Index row_tiles(const Piece& piece, const Tiling& tiling) { return ceil_div(piece.rows.count, tiling.rows); }

// About how many cycles it takes.
double cost(const Product& product, const Cut& cut, const Machine& machine, int index) {
  const Tiling& t = cut.tiling;
  double blocks = 0, steps = 0;
  for (const Piece& piece : product.pieces) {
    const double count = row_tiles(piece, t) * ceil_div(piece.b.side.count, t.columns) * product.repeats * cut.splits;
    blocks += count, steps += count * ceil_div(ceil_div(piece.a.depth.count, t.depth), cut.splits);
  }
  steps /= blocks;
  const double each = std::ceil(blocks / machine.multiprocessors), waves = std::ceil(each / t.resident);
  std::vector<double> c{700, 0.5, 3000, 0.25, 5000, 0.2, 3000};  // TUNE
  double step = 1.0 * t.rows * t.columns * t.depth / (t.precision == Precision::float32 ? 110 : 600) + (t.rows + t.columns) * t.depth / 16.0;
  static const std::vector<double> given = [] { std::vector<double> v; if (char* s = getenv("T_COST")) while (*s) v.push_back(strtod(s, &s)); return v; }();
  if (!given.empty()) c = given, step = c[7 + index];
  const double busy = each * (steps * step + c[3] * t.rows * t.columns);
  const double waiting = waves * (steps * (c[0] + c[1] * step) + c[2]);
  const double adding = cut.splits > 1 ? c[4] + c[5] * cut.splits * product.size / machine.multiprocessors : 0;
  const bool adds_twice = cut.splits > kMostAddedInEpilogue && (product.bias || !product.epilogue.empty());
  return std::cbrt(busy * busy * busy + waiting * waiting * waiting) + adding + adds_twice * c[6];
}

Cut choose_cut(const Product& product, const Schedule& schedule) {
  static const std::vector<Tiling> tilings = [] {
    std::vector<Tiling> all = float_tilings();
    for (const Tiling& tiling : tensor_tilings()) all.push_back(tiling);
    return all;
  }();
  if (const char* forced = getenv("T_TILE")) {  // TUNE
    int tile, splits;
    sscanf(forced, "%d,%d", &tile, &splits);
    return {tilings[tile], splits};
  }
  const Machine& machine = schedule.machine;
  const Precision allowed = machine.has_tensor_cores ? schedule.settings.precision : Precision::float32;
  Index depth = 0;
  for (const Piece& piece : product.pieces) depth = std::max<Index>(depth, piece.a.depth.count);
  Cut best{};
  double least = INFINITY;
  for (const Tiling& tiling : tilings) {
    if (tiling.shared_bytes > machine.shared_bytes || (tiling.precision != Precision::float32 && tiling.precision != allowed)) continue;
    const Index most = std::min({depth / tiling.depth, (Index{1} << 25) / product.size, Index{4} * machine.multiprocessors});
    for (Index splits = 1; splits == 1 || splits <= most; splits += 1 + splits / 32)
      if (const double cycles = cost(product, {tiling, splits}, machine, &tiling - tilings.data()); cycles < least) least = cycles, best = {tiling, splits};
  }
  return best;
}

void bind_factor(Factor& factor, const float* data, const Walk& repeats) {
  factor.data = data;
  factor.runs_along_depth = factor.depth.steps[2].offset == 1 ? !factor.side.is_contiguous() || factor.depth.is_contiguous() : false;
  factor.has_quads = is_aligned(data) && factor.depth.is_aligned(factor.runs_along_depth) && factor.side.is_aligned(!factor.runs_along_depth);
  for (int i = 0; i < repeats.depth; ++i) factor.has_quads &= repeats.loops[i].step % 4 == 0;
}

void schedule_tiles(const Product& product, const Cut& cut, Epilogue epilogue, Schedule& schedule) {
  const Tiling& tiling = cut.tiling;
  const Index columns = product.pieces[0].b.side.count;
  Index parts = 0;
  for (const Piece& piece : product.pieces) parts += row_tiles(piece, tiling);
  epilogue.reserve(product.repeats_across ? parts : parts * product.repeats, schedule);

  TileArguments arguments{};
  arguments.column_tiles = Divider(ceil_div(columns, tiling.columns)), arguments.splits = Divider(cut.splits);
  arguments.parts_in_repeat = product.repeats_across ? 0 : parts;
  arguments.split_size = product.size;
  arguments.repeat_step = product.repeats_across ? columns : product.size / product.repeats;
  arguments.repeat_channels = product.repeats_across ? columns : 0;
  arguments.is_aligned = columns % 4 == 0;
  arguments.a_repeats = product.a_repeats, arguments.b_repeats = product.b_repeats;
  for (size_t first = 0; first < product.pieces.size(); first += TileArguments::kMostPieces) {
    const int count = std::min<size_t>(TileArguments::kMostPieces, product.pieces.size() - first);
    std::fill_n(arguments.first_row_tile, TileArguments::kMostPieces, INT32_MAX);
    Index tiles = 0;
    for (int i = 0; i < count; ++i) {
      arguments.pieces[i] = product.pieces[first + i];
      arguments.first_row_tile[i] = std::exchange(tiles, tiles + row_tiles(arguments.pieces[i], tiling));
    }
    arguments.row_tiles = Divider(tiles);
    const Index blocks = tiles * arguments.column_tiles.divisor * cut.splits * product.repeats;
    schedule.add([=, a = product.a, b = product.b](const Frame& frame) mutable {
      for (int i = 0; i < count; ++i) {
        bind_factor(arguments.pieces[i].a, frame.read(a), arguments.a_repeats);
        bind_factor(arguments.pieces[i].b, frame.read(b), arguments.b_repeats);
      }
      arguments.list = epilogue.bind(frame);
      return tiling.launch(arguments, blocks);
    });
    arguments.first_part += tiles;
  }
  epilogue.add_totals(schedule);
}

}  // namespace

void schedule_product(const Product& product, Schedule& schedule) {
  if (product.size == 0) return;
  const Cut cut = choose_cut(product, schedule);
  const Epilogue epilogue(product.bias, product.epilogue, product.out, product.channels);
  if (cut.splits == 1) return schedule_tiles(product, cut, epilogue, schedule);

  Operand terms = schedule.scratch(cut.splits * product.size);
  schedule_tiles(product, cut, Epilogue({}, {}, terms, product.channels), schedule);
  Index count = cut.splits;
  if (count > kMostAddedInEpilogue) {
    const Operand total = epilogue.only_stores() ? product.out : schedule.scratch(product.size);
    sum({"sum", {total, terms}, {1, count, product.size}, {}, {}}, schedule);
    if (epilogue.only_stores()) return;
    terms = total, count = 1;
  }
  schedule_epilogue(epilogue, terms, count, product.size / product.channels, product.channels, schedule);
}

}  // namespace mlcore::cuda
