// Matrix products on the tile core. Threads take separate blocks of c and pack for themselves, so a product
// needs no barrier, and each weight stays in one core's cache from step to step.
#include "cpu/gemm.h"

#include "cpu/kernels.h"
#include "cpu/tile.h"

namespace mlcore::cpu {
namespace {

constexpr Index kNearFloats = 16 << 10;    // about an L1
constexpr Index kBlockFloats = 128 << 10;  // a packed block of b: half of a 1 MiB L2
constexpr Index kMostDepth = 1024, kMostWidth = 1024, kHeight = 48;
constexpr Index kStreamedDepth = 48, kStreamedWidth = 4096;
constexpr Index kConflictStep = 256;  // rows a multiple of this apart crowd into a few of the cache's sets

// How one part's rows × columns of c are cut up.
struct Blocking {
  Index height, width, depth;
  bool packs_a, packs_b, prefetches;
};

Index even_block(Index total, Index most, Index step = 1) {
  return round_up(ceil_div(total, std::max<Index>(1, ceil_div(total, most))), step);
}

Blocking choose_blocking(const Product& p, Index rows, Index columns) {
  const bool is_small = p.k * std::max(columns, p.b.row_step) <= kNearFloats, is_reused = rows > 32;
  const bool is_compact =
      p.b.row_step <= kConflictStep && p.b.row_step % kLanes == 0 && p.k * columns <= kBlockFloats;
  Blocking blocking;
  blocking.packs_b = p.b.column_step != 1 || p.b.row_step < kLanes || (is_reused && !is_small && !is_compact);
  // Read in place, a tile of a transposed `a` takes a cache line from a new page at every step.
  blocking.packs_a = p.a.column_step > kConflictStep / 2 && columns > kPanel &&
                     p.k > (p.a.column_step % kConflictStep ? 256 : 16);
  // With few rows, b is read just once: a few of its rows at a time, each from end to end.
  const bool streams_b = !blocking.packs_b && !is_small && !is_reused;
  blocking.depth = std::max<Index>(1, !p.c ? p.k : even_block(p.k, streams_b ? kStreamedDepth : kMostDepth));
  const Index fitting = (is_reused ? kBlockFloats : kNearFloats / 2) / blocking.depth / kPanel * kPanel;
  blocking.width =
      even_block(columns, streams_b ? kStreamedWidth : std::clamp(fitting, kPanel, kMostWidth), kPanel);
  blocking.height =
      is_reused ? std::min(rows, kHeight * std::max<Index>(1, kNearFloats / 4 / columns / kHeight)) : rows;
  blocking.prefetches = is_reused && p.batches * (p.m * p.k + p.k * p.n + p.m * p.n) > 2 * kBlockFloats;
  return blocking;
}

class TiledProduct {
 public:
  TiledProduct(const Product& product, Blocking blocking, Schedule& schedule)
      : p_(product),
        blocking_(blocking),
        a_rows_(multiples(blocking.height, blocking.packs_a ? 1 : p_.a.row_step)),
        c_step_(p_.c ? p_.n : std::min(p_.n, blocking.width)),
        c_rows_(multiples(blocking.height, c_step_)),
        packed_a_(schedule.local(blocking.packs_a ? blocking.depth * round_up(blocking.height, kLanes) : 0)),
        packed_b_(schedule.local(blocking.depth * (blocking.packs_b ? blocking.width : kPanel))),
        block_of_c_(schedule.local(p_.c ? 0 : blocking.height * blocking.width)) {}

  void run(const Frame& frame, Index batch, Range rows, Range columns) const {
    const Matrix a = p_.a.at(frame, batch), b = p_.b.at(frame, batch);
    const auto block_at = [&](Index t, Index column) {
      return BlockOfB{{t, std::min(p_.k, t + blocking_.depth)},
                      {column, std::min(columns.end, column + blocking_.width)}};
    };
    for (BlockOfB block = block_at(0, columns.begin), next; block.columns.size() > 0; block = next) {
      next = block.steps.end < p_.k ? block_at(block.steps.end, block.columns.begin)
                                    : block_at(0, block.columns.end);
      pack_b(frame, b, block);
      Prefetcher next_b;
      if (blocking_.prefetches && next.columns.size() > 0)
        next_b.add(b.from(next.steps.begin, next.columns.begin), next.steps.size(), next.columns.size());
      for (Index row = rows.begin; row < rows.end; row += blocking_.height) {
        const Index height = std::min(blocking_.height, rows.end - row),
                    below = std::min(blocking_.height, rows.end - row - height);
        const Index position = (batch * p_.m + row) * p_.n + block.columns.begin;
        const Stages::Block c{p_.c ? frame.at(p_.c) + position : frame.at(block_of_c_),
                              c_step_,
                              position,
                              p_.n,
                              height,
                              block.columns.size()};
        const bool is_last = block.steps.end == p_.k;
        Prefetcher prefetcher(&next_b);
        if (blocking_.prefetches && is_last) p_.epilogue.prefetch(frame, c, prefetcher);
        if (blocking_.prefetches && below) {
          prefetcher.add(a.from(row + height, block.steps.begin), below, block.steps.size());
          if (p_.c) prefetcher.add(c.values + height * c.step, c.columns, below, c.step);
        }
        multiply_block(frame, a.from(row, block.steps.begin), b, block, c, Prefetcher::busy(&prefetcher));
        if (is_last) p_.epilogue.apply(frame, c);
      }
    }
  }

 private:
  struct BlockOfB {
    Range steps, columns;
  };

  // A ragged panel is always packed, since tiles read whole vectors. Null for one that is read in place.
  float* packed_panel(const Frame& frame, BlockOfB block, Range panel) const {
    if (blocking_.packs_b)
      return frame.at(packed_b_) + (panel.begin - block.columns.begin) * block.steps.size();
    return panel.size() % kLanes ? frame.at(packed_b_) : nullptr;
  }

  void pack_b(const Frame& frame, Matrix b, BlockOfB block) const {
    const Panels panels(block.columns);
    for (Index i = blocking_.packs_b ? 0 : panels.count - 1; i < panels.count; ++i) {
      const Range panel = panels[i];
      if (float* const to = packed_panel(frame, block, panel))
        pack_matrix(b.from(block.steps.begin, panel.begin), block.steps.size(), panel.size(), to,
                    round_up(panel.size(), kLanes));
    }
  }

  void multiply_block(const Frame& frame, Matrix a, Matrix b, BlockOfB block, const Stages::Block& c,
                      Prefetcher* prefetcher) const {
    Panel panel{.a = a.data,
                .a_rows = a_rows_.data(),
                .a_pitch = blocking_.packs_a ? 1 : a.row_step,
                .a_step = a.column_step,
                .length = block.steps.size(),
                .c_rows = c_rows_.data(),
                .accumulate = block.steps.begin > 0,
                .prefetcher = prefetcher};
    if (blocking_.packs_a) {
      panel.a = frame.at(packed_a_), panel.a_step = round_up(c.rows, kLanes);
      pack_matrix(a.transposed(), panel.length, c.rows, frame.at(packed_a_), panel.a_step);
    }
    const Panels panels(block.columns);
    for (Index i = 0; i < panels.count; ++i) {
      const Range span = panels[i];
      const float* const packed = packed_panel(frame, block, span);
      panel.b = packed ? packed : b.from(block.steps.begin, span.begin).data;
      panel.b_step = packed ? round_up(span.size(), kLanes) : b.row_step;
      panel.c = c.values + span.begin - block.columns.begin, panel.columns = span.size();
      panel.bias = p_.bias && !panel.accumulate ? frame.at(p_.bias) + span.begin : nullptr;
      multiply(panel, c.rows);
    }
  }

  Product p_;
  Blocking blocking_;
  Indices a_rows_;
  Index c_step_;
  Indices c_rows_;
  Scratch<float> packed_a_, packed_b_, block_of_c_;
};

Factor factor(const Operand& operand) {
  const int rank = operand.rank();
  Factor factor{operand, {}, operand.strides[rank - 2], operand.strides[rank - 1]};
  for (int dim = 0; dim < rank - 2; ++dim) factor.batches.add_inner(operand.shape[dim], operand.strides[dim]);
  return factor;
}

}  // namespace

// c (optional), a (..., m, k), b (..., k, n), bias (optional). Parameter: b is given as (..., n, k).
void matmul(const Instruction& instruction, Schedule& schedule) {
  const std::vector<Operand>& operands = instruction.operands;
  const Operand &a = operands[1], &b = operands[2];
  const bool flipped = instruction.parameters[0];
  const int rank = a.rank();
  Product p{.c = operands[0],
            .bias = operands.size() > 3 ? operands[3] : Operand{},
            .a = factor(a),
            .b = flipped ? factor(b).transposed() : factor(b),
            .batches = 1,
            .m = a.shape[rank - 2],
            .n = b.shape[rank - 1 - flipped],
            .k = a.shape[rank - 1],
            .epilogue = Stages(instruction.epilogue, schedule)};
  for (int dim = 0; dim < rank - 2; ++dim) p.batches *= a.shape[dim];
  if (p.batches * p.m * p.n == 0) return;
  // A single column lies in memory like a single row, and as a row it fills the vectors.
  if (p.n == 1 && p.a.row_step == 1 && p.a.column_step != 1 && !p.bias && !p.epilogue.has_sums()) {
    p.a = std::exchange(p.b, p.a.transposed()).transposed();
    std::swap(p.m, p.n);
  }

  if (schedule_thin(p, schedule)) return;

  // The batches' rows are numbered in one sequence. Fetching a vector costs about as much as eight
  // multiply-adds.
  const Index all_rows = p.batches * p.m;
  // With few rows to hide it, each run along a row of a large b waits for memory as it starts.
  const Index run_cost = p.b.column_step == 1 && p.k * p.n > kBlockFloats && p.m <= kHeight ? 128 : 0;
  const Grid grid = Grid::choose(schedule, all_rows, p.n, [&](Index rows, Index columns) {
    const Index passes = ceil_div(columns, choose_blocking(p, std::min(rows, p.m), columns).width);
    const double fetched = 1.0 * p.k * (rows * passes + 2.0 * ceil_div(rows, p.m) * (columns + run_cost));
    return multiply_cycles(rows, columns, p.k) + 6 * fetched / kLanes + p.epilogue.cycles(rows * columns);
  });
  const TiledProduct tiled(
      p, choose_blocking(p, std::min(p.m, ceil_div(all_rows, grid.row_parts)), grid.most_columns(p.n)),
      schedule);
  p.epilogue.add_phase(schedule, grid.parts(), [=, m = p.m, n = p.n](const Frame& frame, Part part) {
    const Range rows = grid.row_part(part).of(all_rows), columns = grid.column_part(part).of(n, kLanes);
    for (Index batch = rows.begin / m; batch * m < rows.end; ++batch)
      tiled.run(frame, batch, {std::max<Index>(0, rows.begin - batch * m), std::min(m, rows.end - batch * m)},
                columns);
  });
}

}  // namespace mlcore::cpu
