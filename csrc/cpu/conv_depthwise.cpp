// Depthwise convolution: each channel has one filter to itself, so vectors lie along the groups.
#include "cpu/conv.h"

namespace mlcore::cpu {
namespace {

constexpr Index kBandFloats = 4096;
constexpr Index kPixels = 8, kTaps = 9;  // sums in flight: of results, and of weights

Indices tap_offsets(const Patches& patches, ConvAxis down, ConvAxis across) {
  Indices offsets;
  for (Index i = 0; i < down.taps; ++i)
    for (Index j = 0; j < across.taps; ++j) offsets.push_back(patches.tap(i, j));
  return offsets;
}

double depthwise_cycles(Index pixels, Index channels, Index taps) {
  return pixels * ceil_div(channels, kLanes) * (taps + 2.0);
}

class DepthwiseCorrelator : public Correlator {
 public:
  DepthwiseCorrelator(const Correlation& c, Schedule& schedule)
      : Correlator(c, {c.in, c.down, c.across, schedule}, c.groups),
        taps_(tap_offsets(patches, c.down, c.across)) {
    best_band = std::max<Index>(4, kBandFloats / (c.across.outputs * c.groups));
  }

  double cycles(Index rows, Index channels) const override {
    return depthwise_cycles(rows * c_.across.outputs, channels, taps_.size());
  }

  void reserve(Index rows, Index channels, Schedule& schedule) override {
    in_pixels_ = schedule.local<Index>(rows * c_.across.outputs);
    out_pixels_ = schedule.local<Index>(rows * c_.across.outputs);
    packed_ = schedule.local(taps_.size() * channels);
  }

 private:
  void compute(const Frame& frame, const Band& band) const override {
    Index *const in_pixels = frame.at(in_pixels_), *const out_pixels = frame.at(out_pixels_);
    patches.pixel_offsets(band.rows, in_pixels);
    result_offsets(band.rows, out_pixels);
    const Index first = band.columns.begin, channels = band.columns.size(), step = round_up(channels, kLanes);
    const Index taps = taps_.size(), pixels = band.rows.size() * c_.across.outputs;
    float *const weights = frame.at(packed_), *const out = frame.at(c_.out) + first;
    for (Index tap = 0; band.is_first && tap < taps; ++tap) {
      const Matrix by_group{tap_weights(frame, c_, tap / c_.across.taps, tap % c_.across.taps, first).data, 0,
                            c_.group_step};
      pack_matrix(by_group, 1, channels, weights + tap * step, step);
    }
    const float* const bias = c_.bias ? frame.at(c_.bias) + first : nullptr;
    for (Index pixel = 0; pixel < pixels; pixel += kPixels) {
      band.prefetcher->fetch(Prefetcher::kMostAtOnce);
      const float* in[kPixels];  // beyond the end, the last pixel again
      for (Index p = 0; p < kPixels; ++p)
        in[p] = band.patches + first + in_pixels[std::min(pixel + p, pixels - 1)];
      for_vectors(channels, [&](Index c, Index lanes) {
        Vec sums[kPixels] = {};
        for (Index tap = 0; tap < taps; ++tap) {
          const Vec weight = load(weights + tap * step + c);
          MLCORE_UNROLL
          for (Index p = 0; p < kPixels; ++p) sums[p] += weight * load(in[p] + taps_[tap] + c, lanes);
        }
        const Vec shift = bias ? load(bias + c, lanes) : Vec{};
        MLCORE_UNROLL
        for (Index p = 0; p < kPixels; ++p)
          if (pixel + p < pixels) store(out + out_pixels[pixel + p] + c, sums[p] + shift, lanes);
      });
    }
  }

  Indices taps_;
  Scratch<float> packed_;
  Scratch<Index> in_pixels_, out_pixels_;
};

class DepthwiseWeightGradient : public WeightGradient {
 public:
  DepthwiseWeightGradient(const WeightProduct& p, Schedule& schedule)
      : WeightGradient(p, {p.x, p.down, p.across, schedule}, p.groups),
        taps_(tap_offsets(patches, p.down, p.across)) {
    best_band = std::max<Index>(4, kBandFloats / (p.across.outputs * p.groups));
  }

  double cycles(Index rows, Index channels) const override {
    return depthwise_cycles(rows * p_.across.outputs, channels, taps_.size());
  }

  void reserve(Index rows, Index, Schedule& schedule) override {
    pixels_ = schedule.local<Index>(rows * p_.across.outputs);
  }

 private:
  void accumulate(const Frame& frame, const Band& band, float* totals) const override {
    Index* const offsets = frame.at(pixels_);
    patches.pixel_offsets(band.rows, offsets);
    const Index first = band.columns.begin, step = p_.groups, taps = taps_.size();
    const Index pixels = band.rows.size() * p_.across.outputs;
    const float* const dy = frame.at(p_.dy) + band.rows.begin * p_.across.outputs * step + first;
    for (Index tap = 0; tap < taps; tap += kTaps)
      for_vectors(band.columns.size(), [&](Index c, Index lanes) {
        band.prefetcher->fetch(Prefetcher::kMostAtOnce);
        const float* x[kTaps];  // beyond the end, the last tap again
        for (Index t = 0; t < kTaps; ++t)
          x[t] = band.patches + first + c + taps_[std::min(tap + t, taps - 1)];
        Vec sums[kTaps] = {};
        for (Index pixel = 0; pixel < pixels; ++pixel) {
          const Vec slope = load(dy + pixel * step + c, lanes);
          MLCORE_UNROLL
          for (Index t = 0; t < kTaps; ++t) sums[t] += slope * load(x[t] + offsets[pixel], lanes);
        }
        MLCORE_UNROLL
        for (Index t = 0; t < kTaps; ++t) {
          if (tap + t >= taps) break;
          float* const total = totals + (tap + t) * step + first + c;
          store(total, band.is_first ? sums[t] : sums[t] + load(total, lanes), lanes);
        }
      });
  }

  Indices taps_;
  Scratch<Index> pixels_;
};

}  // namespace

std::shared_ptr<Correlator> depthwise_correlator(const Correlation& c, Schedule& schedule) {
  if (c.groups == 1 || c.ins != 1 || c.outs != 1) return nullptr;
  return std::make_shared<DepthwiseCorrelator>(c, schedule);
}

std::shared_ptr<WeightGradient> depthwise_weight_gradient(const WeightProduct& p, Schedule& schedule) {
  if (p.groups == 1 || p.channels != 1 || p.filters != 1) return nullptr;
  return std::make_shared<DepthwiseWeightGradient>(p, schedule);
}

}  // namespace mlcore::cpu
