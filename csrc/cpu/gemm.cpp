// Matrix products on the tile core. Threads take separate blocks of c and pack for themselves, so a product
// needs no barrier, and each weight stays in one core's cache from step to step.
#include "cpu/gemm.h"

#include "cpu/kernels.h"
#include "cpu/tile.h"
#include "cpu/tune.h"

namespace mlcore::cpu {
namespace {

constexpr Index kBlockFloats = 128 << 10;  // a packed block of b: half of a 1 MiB L2
constexpr Index kOrigin[] = {0};

// How one part's rows × columns of c are cut up.
struct Blocking {
  Index height, width, depth;
  bool packs_a, packs_b;
};

Index even_block(Index total, Index most, Index step = 1) {
  return round_up(ceil_div(total, std::max<Index>(1, ceil_div(total, most))), step);
}

Blocking choose_blocking(const Product& p, Index rows, Index columns) {
  const bool is_small = p.k * std::max(columns, p.b.row_step) <= tune("SMALL", 16 << 10);
  const bool is_reused = rows > tune("REUSE", 24);
  Blocking blocking;
  blocking.packs_b = p.b.column_step != 1 || p.b.row_step < kLanes || (is_reused && !is_small);
  // Read in place, a tile of a transposed `a` takes a cache line from a new page at every step.
  blocking.packs_a = p.a.column_step > tune("ASTEP", 128) && p.k > 16 && columns > kPanel;
  // With few rows, b is read just once: a few of its rows at a time, each from end to end.
  const bool streams_b = !blocking.packs_b && !is_small;
  blocking.depth =
      std::max<Index>(1, !p.c ? p.k : even_block(p.k, streams_b ? tune("SD", 16) : tune("KC", 512)));
  const Index floats = is_reused ? tune("BF", kBlockFloats) : tune("BF2", 8 << 10);
  blocking.width = even_block(
      columns,
      streams_b ? 4096 : std::max(kPanel, std::min<Index>(1024, floats / blocking.depth) / kPanel * kPanel),
      kPanel);
  blocking.height = is_reused ? (blocking.packs_a ? tune("MCA", 48) : tune("MC", 24)) : rows;
  return blocking;
}

Indices multiples(Index count, Index step) {
  Indices offsets(count);
  for (Index i = 0; i < count; ++i) offsets[i] = i * step;
  return offsets;
}

class TiledProduct {
 public:
  TiledProduct(const Product& product, Blocking blocking, Schedule& schedule)
      : p_(product),
        blocking_(blocking),
        a_rows_(multiples(blocking.height, blocking.packs_a ? 1 : p_.a.row_step)),
        c_step_(p_.c ? p_.n : blocking.width),
        c_rows_(multiples(blocking.height, c_step_)),
        packed_a_(schedule.local(blocking.packs_a ? blocking.depth * round_up(blocking.height, kLanes) : 0)),
        packed_b_(schedule.local(blocking.depth * (blocking.packs_b ? blocking.width : kPanel))),
        block_of_c_(schedule.local(p_.c ? 0 : blocking.height * blocking.width)) {}

  void run(const Frame& frame, Index batch, Range rows, Range columns) const {
    const Matrix a = p_.a.at(frame, batch), b = p_.b.at(frame, batch);
    for (Index column = columns.begin; column < columns.end; column += blocking_.width) {
      const Panels panels(std::min(blocking_.width, columns.end - column));
      for (Index t = 0; t == 0 || t < p_.k; t += blocking_.depth) {
        const Index depth = std::min(blocking_.depth, p_.k - t);
        for (Index row = rows.begin; row < rows.end; row += blocking_.height) {
          const Index height = std::min(blocking_.height, rows.end - row);
          const Index position = (batch * p_.m + row) * p_.n + column;
          float* const c = p_.c ? frame.at(p_.c) + position : frame.at(block_of_c_);
          Panel panel{.a = a.from(row, t).data,
                      .a_rows = a_rows_.data(),
                      .a_segments = kOrigin,
                      .a_step = a.column_step,
                      .segments = 1,
                      .length = depth,
                      .c_rows = c_rows_.data(),
                      .accumulate = t > 0};
          if (blocking_.packs_a) {
            panel.a = frame.at(packed_a_), panel.a_step = round_up(height, kLanes);
            pack_matrix(a.from(row, t).transposed(), depth, height, frame.at(packed_a_), panel.a_step);
          }
          for (Index i = 0; i < panels.count; ++i) {
            const Range span = panels[i];
            point_at_b(frame, b.from(t, column + span.begin), span, row == rows.begin, panel);
            panel.c = c + span.begin;
            panel.bias = p_.bias && t == 0 ? frame.at(p_.bias) + column + span.begin : nullptr;
            multiply(panel, height);
          }
          if (t + depth == p_.k)
            p_.epilogue.apply(frame, {c, c_step_, position, p_.n, height, panels.columns});
        }
      }
    }
  }

 private:
  // A panel is packed when it is first used. A ragged one always is, since tiles read whole vectors.
  void point_at_b(const Frame& frame, Matrix b, Range span, bool is_first_use, Panel& panel) const {
    panel.columns = span.size();
    panel.b = b.data, panel.b_step = b.row_step;
    if (!blocking_.packs_b && span.size() % kLanes == 0) return;
    float* const packed = frame.at(packed_b_) + (blocking_.packs_b ? span.begin * panel.length : 0);
    panel.b = packed, panel.b_step = round_up(span.size(), kLanes);
    if (is_first_use) pack_matrix(b, panel.length, span.size(), packed, panel.b_step);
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
            .epilogue = Epilogue(instruction, schedule)};
  for (int dim = 0; dim < rank - 2; ++dim) p.batches *= a.shape[dim];
  if (p.batches * p.m * p.n == 0 || schedule_dots(p, schedule)) return;
  // A single column lies in memory like a single row, and as a row it fills the vectors.
  if (p.n == 1 && p.a.row_step == 1 && !p.bias) {
    p.a = std::exchange(p.b, p.a.transposed()).transposed();
    std::swap(p.m, p.n);
  }

  // Reading a vector of an operand costs about as much as six multiply-adds.
  const auto cost = [&](Index rows, Index columns) {
    return multiply_cycles(rows, columns, p.k) + 3.0 * p.k * (rows + 1.25 * columns) / kLanes +
           p.epilogue.cycles(rows * columns);
  };
  const Index parts = schedule.split(p.batches * cost(p.m, p.n), p.batches * p.m * ceil_div(p.n, kLanes));
  const Index batch_parts = p.batches >= 4 * parts ? parts : std::gcd(p.batches, parts);
  Grid grid = Grid::cheapest(parts / batch_parts, p.m, p.n, cost);
  if (tune("GRID", 0) && parts / batch_parts == 2) grid = tune("GRID", 0) == 1 ? Grid{2, 1} : Grid{1, 2};
  const Blocking blocking =
      choose_blocking(p, ceil_div(p.m, grid.row_parts), round_up(ceil_div(p.n, grid.column_parts), kLanes));
  const TiledProduct tiled(p, blocking, schedule);
  schedule.add(batch_parts * grid.parts(),
               [=, batches = p.batches, m = p.m, n = p.n](const Frame& frame, Part part) {
                 const Range own = Part{part.index / grid.parts(), batch_parts}.of(batches);
                 const Part cell{part.index % grid.parts(), grid.parts()};
                 for (Index batch = own.begin; batch < own.end; ++batch)
                   tiled.run(frame, batch, grid.row_part(cell).of(m), grid.column_part(cell).of(n, kLanes));
               });
}

}  // namespace mlcore::cpu
