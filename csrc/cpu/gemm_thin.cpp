// Products with a thin side, such as a matrix times a vector or a classifier's last layer, which tiles suit
// badly.
#include "cpu/gemm.h"
#include "cpu/tile.h"

namespace mlcore::cpu {
namespace {

constexpr Index kThin = 4, kRows = kRegisters / 8;  // rows of the thin matrix and of the large one, at a time
constexpr Index kBand = 32 * kRows;                 // the large one's rows between runs of the epilogue

// sums[r][t] = large[r] · thin[t], over rows of k values. Those of `thin` are padded to whole vectors. It
// prefetches the values that lie `ahead` of the large rows.
template <Index Thin>
void dots(const float* const (&large)[kRows], const float* thin, Index k, Index ahead,
          float (&results)[kRows][kThin]) {
  const Index padded = round_up(k, kLanes);
  Vec sums[kRows * kThin] = {};
  for_vectors(k, [&](Index i, Index lanes) {
    Vec columns[Thin];
    MLCORE_UNROLL
    for (Index t = 0; t < Thin; ++t) columns[t] = load(thin + t * padded + i);
    MLCORE_UNROLL
    for (Index r = 0; r < kRows; ++r) {
      prefetch(reinterpret_cast<uintptr_t>(large[r] + i) + 4 * ahead);
      const Vec values = load(large[r] + i, lanes);
      MLCORE_UNROLL
      for (Index t = 0; t < Thin; ++t) sums[r * kThin + t] += values * columns[t];
    }
  });
  MLCORE_UNROLL
  for (Index i = 0; i < kRows * kThin; i += kLanes) store(&results[i / kThin][0], lane_sums(sums + i));
}

constexpr decltype(&dots<1>) kDots[kThin] = {dots<1>, dots<2>, dots<3>, dots<4>};

// out[row][t] = large[row] · thin[t] + bias[row][t]
void multiply_rows(Matrix large, Range rows, const float* thin, Index thin_rows, Index k, Matrix bias,
                   float* out, Index row_step, Index thin_step) {
  for (Index row = rows.begin; row < rows.end; row += kRows) {
    const float* x[kRows];  // beyond the end, the last row again
    for (Index r = 0; r < kRows; ++r) x[r] = large.from(std::min(row + r, rows.end - 1), 0).data;
    for (Index first = 0; first < thin_rows; first += kThin) {
      const Index count = std::min(kThin, thin_rows - first);
      float results[kRows][kThin];
      kDots[count - 1](x, thin + first * round_up(k, kLanes), k,
                       first + count == thin_rows ? kRows * large.row_step : 0, results);
      for (Index r = 0; r < std::min(kRows, rows.end - row); ++r) {
        MLCORE_UNROLL
        for (Index t = 0; t < kThin; ++t)
          if (t < count)
            out[(row + r) * row_step + (first + t) * thin_step] =
                results[r][t] + *bias.from(row + r, first + t).data;
      }
    }
  }
}

double dot_cycles(Index thin_rows, Index k) {  // for one row of the large matrix
  return ceil_div(k, kLanes) * std::max(0.55 * thin_rows, 1.5) + 14.0 * ceil_div(thin_rows, kThin);
}

// A tile's vectors lie along n, and would be mostly empty or need the large matrix transposed. Here they lie
// along k.
bool schedule_dots(const Product& p, Schedule& schedule) {
  const bool thin_b = p.a.column_step == 1 && p.n < 2 * kLanes && p.n <= p.m &&
                      dot_cycles(p.n, p.k) < multiply_cycles(1, p.n, p.k) * 0.9;
  const bool thin_a = p.b.row_step == 1 && p.m <= 2 * kThin && p.k >= 4 * kLanes * ceil_div(p.m, kThin);
  if (!p.c || !(thin_a || thin_b)) return false;
  const Factor large = thin_b ? p.a : p.b.transposed(), thin = thin_b ? p.b.transposed() : p.a;
  const Index rows = thin_b ? p.m : p.n, thin_rows = thin_b ? p.n : p.m, padded = round_up(p.k, kLanes);
  const Scratch<float> packed = schedule.local(thin_rows * padded);
  const Index all_rows = p.batches * rows;
  const Index parts = schedule.split(all_rows * dot_cycles(thin_rows, p.k), all_rows);

  p.epilogue.add_phase(schedule, parts, [=](const Frame& frame, Part part) {
    const Range own = part.of(all_rows);
    const float zero = 0;
    const Matrix bias = p.bias ? Matrix{frame.at(p.bias), !thin_b, thin_b} : Matrix{&zero, 0, 0};
    for (Index batch = own.begin / rows; batch * rows < own.end; ++batch) {
      const Index start = batch * p.m * p.n, end = std::min(own.end - batch * rows, rows);
      float* const c = frame.at(p.c) + start;
      pack_matrix(thin.at(frame, batch), thin_rows, p.k, frame.at(packed), padded);
      for (Index row = std::max<Index>(own.begin - batch * rows, 0); row < end; row += kBand) {
        const Range span{row, std::min(row + kBand, end)};
        multiply_rows(large.at(frame, batch), span, frame.at(packed), thin_rows, p.k, bias, c,
                      thin_b ? p.n : 1, thin_b ? 1 : p.n);
        const Range down = thin_b ? span : Range{0, p.m}, across = thin_b ? Range{0, p.n} : span;
        const Index corner = down.begin * p.n + across.begin;
        p.epilogue.apply(frame, {c + corner, p.n, start + corner, p.n, down.size(), across.size()});
      }
    }
  });
  return true;
}

// c[row] += sum over `Steps` steps of a[row][step] · b[step]. `a` is packed.
template <Index Steps>
void add_rows(const float* a, Matrix b, Index rows, Index columns, float* c, Index c_step) {
  for_vectors(columns, [&](Index column, Index lanes) {
    Vec from_b[Steps];
    MLCORE_UNROLL
    for (Index t = 0; t < Steps; ++t) {
      from_b[t] = load(b.data + t * b.row_step + column, lanes);
      prefetch(reinterpret_cast<uintptr_t>(b.data) + 4 * ((t + Steps) * b.row_step + column));
    }
    for (Index row = 0; row < rows; ++row) {
      Vec sum = load(c + row * c_step + column);
      MLCORE_UNROLL
      for (Index t = 0; t < Steps; ++t) sum += a[row * Steps + t] * from_b[t];
      store(c + row * c_step + column, sum);
    }
  });
}

// A few rows times a large b, which is read once, in long runs.
bool schedule_streamed(const Product& p, Schedule& schedule) {
  constexpr Index kSteps = 8, kStripFloats = 3 << 10;
  const bool is_worthwhile = p.m <= 2 ? p.k * p.n >= 32 << 10 : p.m <= 8 && p.k * p.n >= 2 << 20;
  if (!p.c || !is_worthwhile || p.b.column_step != 1 || p.n < 2 * kPanel) return false;
  const Index team =
      schedule.split(p.batches * p.k * (p.n / kLanes) * (3 + p.m / 2.0), p.batches * (p.n / kLanes));
  const Index strips = round_up(ceil_div(p.n * p.m, kStripFloats), team / std::gcd(team, p.batches));
  const Index step = round_up(ceil_div(p.n, strips), 2 * kLanes) + kLanes;  // so rows don't share cache sets
  const Scratch<float> sums = schedule.local(p.m * step), packed = schedule.local(p.m * kSteps);
  p.epilogue.add_phase(schedule, team, [=](const Frame& frame, Part part) {
    const Range own = part.of(p.batches * strips);
    for (Index unit = own.begin; unit < own.end; ++unit) {
      const Index batch = unit / strips;
      const Range columns = Part{unit % strips, strips}.of(p.n, kLanes);
      if (columns.size() == 0) continue;
      const Matrix a = p.a.at(frame, batch), b = p.b.at(frame, batch).from(0, columns.begin);
      float* const c = frame.at(sums);
      std::fill_n(c, p.m * step, 0.0f);
      if (p.bias) copy_matrix({frame.at(p.bias) + columns.begin, 0, 1}, p.m, columns.size(), c, step);
      for (Index t = 0, steps; t < p.k; t += steps) {
        steps = p.k - t < kSteps ? 1 : kSteps;
        copy_matrix(a.from(0, t), p.m, steps, frame.at(packed), steps);
        (steps == 1 ? add_rows<1> : add_rows<kSteps>)(frame.at(packed), b.from(t, 0), p.m, columns.size(), c,
                                                      step);
      }
      const Index position = batch * p.m * p.n + columns.begin;
      copy_matrix({c, step, 1}, p.m, columns.size(), frame.at(p.c) + position, p.n);
      p.epilogue.apply(frame, {frame.at(p.c) + position, p.n, position, p.n, p.m, columns.size()});
    }
  });
  return true;
}

}  // namespace

bool schedule_thin(const Product& p, Schedule& schedule) {
  return schedule_dots(p, schedule) || schedule_streamed(p, schedule);
}

}  // namespace mlcore::cpu
