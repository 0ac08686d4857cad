// Thin products, such as a matrix times a vector. A tile's vectors lie along n, and would be nearly empty or
// need the large matrix transposed; here they lie along k.
#include "cpu/gemm.h"

namespace mlcore::cpu {
namespace {

constexpr int kMostThin = 4;
constexpr int kRows = kRegisters / 8;  // of the large matrix, at a time

// out[row · row_step + t · thin_step] = large[row] · thin[t], over contiguous rows of k values.
template <int Thin>
void dots(Matrix large, Range rows, const float* thin, Index k, float* out, Index row_step, Index thin_step) {
  const Index padded = round_up(k, kLanes);
  for (Index row = rows.begin; row < rows.end; row += kRows) {
    const float* x[kRows];
    for (int r = 0; r < kRows; ++r) x[r] = large.from(std::min(row + r, rows.end - 1), 0).data;
    Vec sums[kRows][Thin] = {};
    for_vectors(k, [&](Index i, Index lanes) {
      MLCORE_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const Vec values = load(x[r] + i, lanes);
        MLCORE_UNROLL
        for (int t = 0; t < Thin; ++t) sums[r][t] += values * load(thin + t * padded + i);
      }
    });
    MLCORE_UNROLL
    for (int r = 0; r < kRows; ++r) {
      MLCORE_UNROLL
      for (int t = 0; t < Thin; ++t)
        if (row + r < rows.end) out[(row + r) * row_step + t * thin_step] = lane_sum(sums[r][t])[0];
    }
  }
}

constexpr decltype(&dots<1>) kDots[kMostThin] = {dots<1>, dots<2>, dots<3>, dots<4>};

}  // namespace

bool schedule_dots(const Product& p, Schedule& schedule) {
  const bool thin_b = p.n <= kMostThin && p.a.column_step == 1,
             thin_a = p.m <= kMostThin && p.b.row_step == 1;
  if (!p.c || !(thin_a || thin_b) || p.k < 4 * kLanes * (thin_b ? p.n : 1)) return false;
  const Factor large = thin_b ? p.a : p.b.transposed(), thin = thin_b ? p.b.transposed() : p.a;
  const Index rows = thin_b ? p.m : p.n, thin_rows = thin_b ? p.n : p.m, padded = round_up(p.k, kLanes);
  const Scratch<float> packed = schedule.local(thin_rows * padded);
  const Index all_rows = p.batches * rows;
  const Index parts = schedule.split(all_rows * (1.5 * padded / kLanes + 5 * thin_rows), all_rows);

  schedule.add(parts, [=](const Frame& frame, Part part) {
    const Range own = part.of(all_rows);
    for (Index batch = own.begin / rows; batch * rows < own.end; ++batch) {
      const Range span{std::max<Index>(own.begin - batch * rows, 0), std::min(own.end - batch * rows, rows)};
      const Index start = batch * p.m * p.n;
      float* const c = frame.at(p.c) + start;
      pack_matrix(thin.at(frame, batch), thin_rows, p.k, frame.at(packed), padded);
      kDots[thin_rows - 1](large.at(frame, batch), span, frame.at(packed), p.k, c, thin_b ? p.n : 1,
                           thin_b ? 1 : p.n);

      const Range down = thin_b ? span : Range{0, p.m}, across = thin_b ? Range{0, p.n} : span;
      if (const float* const bias = frame.at(p.bias))
        for (Index i = down.begin; i < down.end; ++i)
          for (Index j = across.begin; j < across.end; ++j) c[i * p.n + j] += bias[j];
      const Index corner = down.begin * p.n + across.begin;
      p.epilogue.apply(frame, {c + corner, p.n, start + corner, p.n, down.size(), across.size()});
    }
  });
  return true;
}

}  // namespace mlcore::cpu
