#include "cpu/channel_sums.h"

#include "cpu/vector_math.h"

namespace mlcore::cpu {
namespace {

struct Sums {
  float first[kLanes], second[kLanes];
};

// Calls term(row, first, second) for each row, in two chains to hide the latency.
template <class Term>
MLCORE_INLINE Sums over_rows(Index rows, Term term) {
  Vec a[2] = {}, b[2] = {};
  Index row = 0;
  for (; row + 2 <= rows; row += 2) term(row, a[0], b[0]), term(row + 1, a[1], b[1]);
  if (row < rows) term(row, a[0], b[0]);
  Sums sums;
  store(sums.first, a[0] + a[1]);
  store(sums.second, b[0] + b[1]);
  return sums;
}

// sum(x) and, if `centred`, sum(x · (y - centre)).
template <bool centred>
void add_sums(const Span* inputs, Index rows, Index lanes, double* __restrict first,
              double* __restrict second) {
  const Span x = inputs[0], y = inputs[centred];
  const Vec centre = centred ? load(inputs[2].data, lanes) : Vec{};
  const Sums sums = over_rows(rows, [&](Index row, Vec& plain, Vec& weighted) {
    const Vec value = load(x.at(row), lanes);
    plain += value;
    if (centred) weighted += value * (load(y.at(row), lanes) - centre);
  });
  for (Index lane = 0; lane < kLanes; ++lane)
    first[lane] += sums.first[lane], second[lane] += sums.second[lane];
}

// sum(x) and sum(x²). In float32 they are taken around the first row, so a large mean costs no digits.
void add_powers(const Span* inputs, Index rows, Index lanes, double* __restrict first,
                double* __restrict second) {
  const Span x = inputs[0];
  const Vec pivot = load(x.data, lanes);
  const Sums sums = over_rows(rows, [&](Index row, Vec& plain, Vec& squares) {
    const Vec offset = load(x.at(row), lanes) - pivot;
    plain += offset;
    squares += offset * offset;
  });
  float pivots[kLanes];
  store(pivots, pivot);
  for (Index lane = 0; lane < kLanes; ++lane) {
    const double p = pivots[lane], sum = sums.first[lane] + rows * p;
    first[lane] += sum;
    second[lane] += sums.second[lane] + p * (sums.first[lane] + sum);
  }
}

constexpr ChannelSum kSums[] = {
    {"sum", add_sums<false>, [](double sum, double, Index, float* out, Index) { *out = sum; }},
    {"centred_sums", add_sums<true>,
     [](double sum, double weighted, Index, float* out, Index step) { out[0] = sum, out[step] = weighted; }},
    {"moments", add_powers, formula::moments},
};

}  // namespace

const ChannelSum* find_channel_sum(std::string_view name) {
  for (const ChannelSum& sum : kSums)
    if (sum.name == name) return &sum;
  return nullptr;
}

}  // namespace mlcore::cpu
