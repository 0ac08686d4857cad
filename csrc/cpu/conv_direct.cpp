// Direct convolution: products of patches with packed weights, on the tile core. It takes any shape.
#include "cpu/conv.h"

namespace mlcore::cpu {
namespace {

constexpr Index kPassWeights = 16 << 10;  // used by one pass over a band
constexpr Index kLargeWeights = 64 << 10, kBandResults = 4096;
constexpr Index kFewestPixels = 48, kPixelsForLargeWeights = 192, kGradientPixels = 256;  // in a band

class DirectCorrelator : public Correlator {
 public:
  DirectCorrelator(const Correlation& c, Schedule& schedule)
      : Correlator(c, {c.in, c.down, c.across, schedule}, c.outs),
        depth_(c.down.taps * c.across.taps * c.ins) {
    // Where a kernel row's taps lie end to end in the image, they make one segment.
    const Index joined = c.groups == 1 && c.across.dilation == 1 ? std::max<Index>(1, c.across.taps) : 1;
    length_ = joined * c.ins;
    for (Index i = 0; i < c.down.taps; ++i)
      for (Index j = 0; j < c.across.taps; j += joined) segments_.push_back(patches.tap(i, j));

    // A band's results stay in L1 for the epilogue, unless large weights need more pixels to pay for their
    // loading.
    const bool are_large = c.weights.size() > kLargeWeights * c.groups;
    const Index pixels =
        are_large ? kPixelsForLargeWeights : std::max(kFewestPixels, kBandResults / (c.groups * c.outs));
    best_band = ceil_div(pixels, c.across.outputs);
  }

  double cycles(Index rows, Index outs) const override {
    return c_.groups *
           (multiply_cycles(rows * c_.across.outputs, outs, depth_) + 8.0 * depth_ * outs / kLanes);
  }

  void reserve(Index rows, Index outs, Schedule& schedule) override {
    in_pixels_ = schedule.local<Index>(rows * c_.across.outputs);
    out_pixels_ = schedule.local<Index>(rows * c_.across.outputs);
    packed_ = schedule.local(c_.groups * depth_ * outs);
  }

 private:
  void compute(const Frame& frame, const Band& band) const override {
    patches.pixel_offsets(band.rows, frame.at(in_pixels_));
    result_offsets(band.rows, frame.at(out_pixels_));
    const Panels panels(band.columns);
    float* packed = frame.at(packed_);
    for (Index group = 0; group < c_.groups; ++group) {
      for (Index i = 0; i < panels.count; ++i) {
        if (band.is_first) pack_weights(frame, group, panels[i], packed);
        multiply_panel(frame, band, group, panels[i], packed);
        packed += depth_ * round_up(panels[i].size(), kLanes);
      }
    }
  }

  // packed[tap][in][out]
  void pack_weights(const Frame& frame, Index group, Range outs, float* packed) const {
    const Index width = round_up(outs.size(), kLanes);
    for (Index i = 0; i < c_.down.taps; ++i)
      for (Index j = 0; j < c_.across.taps; ++j, packed += c_.ins * width)
        pack_matrix(tap_weights(frame, c_, i, j, group).from(0, outs.begin), c_.ins, outs.size(), packed,
                    width);
  }

  void multiply_panel(const Frame& frame, const Band& band, Index group, Range outs,
                      const float* packed) const {
    const Index channel = group * c_.outs + outs.begin, count = segments_.size(),
                width = round_up(outs.size(), kLanes);
    const Index most = std::max<Index>(1, kPassWeights / std::max<Index>(1, length_ * width));
    for (Index first = 0; first == 0 || first < count; first += most)
      multiply({.a = band.patches + group * c_.ins,
                .a_rows = frame.at(in_pixels_),
                .a_segments = segments_.data() + first,
                .segments = std::min(most, count - first),
                .length = length_,
                .b = packed + first * length_ * width,
                .b_step = width,
                .c = frame.at(c_.out) + channel,
                .c_rows = frame.at(out_pixels_),
                .columns = outs.size(),
                .bias = c_.bias && first == 0 ? frame.at(c_.bias) + channel : nullptr,
                .accumulate = first > 0,
                .prefetcher = band.prefetcher},
               band.rows.size() * c_.across.outputs);
  }

  Index depth_, length_;
  Indices segments_;
  Scratch<float> packed_;
  Scratch<Index> in_pixels_, out_pixels_;
};

// The tile's rows are (kh, kw, c), and its steps are pixels.
class DirectWeightGradient : public WeightGradient {
 public:
  DirectWeightGradient(const WeightProduct& p, Schedule& schedule)
      : WeightGradient(p, {p.x, p.down, p.across, schedule}, p.filters) {
    for (Index i = 0; i < p.down.taps; ++i)
      for (Index j = 0; j < p.across.taps; ++j)
        for (Index c = 0; c < p.channels; ++c) patch_offsets_.push_back(patches.tap(i, j) + c);
    const Index adjacent = p.channels * (p.groups == 1 && p.across.dilation == 1 ? p.across.taps : 1);
    is_adjacent_ = adjacent >= 16;
    run_ = is_adjacent_ ? adjacent : patch_offsets_.size();
    sum_rows_ = multiples(patch_offsets_.size(), p.groups * p.filters);
    best_band = ceil_div(kGradientPixels, p.across.outputs);
  }

  double cycles(Index rows, Index filters) const override {
    return p_.groups * multiply_cycles(patch_offsets_.size(), filters, rows * p_.across.outputs);
  }

  void reserve(Index rows, Index, Schedule& schedule) override {
    packed_ = schedule.local(rows * p_.across.outputs * kPanel);
    row_offsets_ = schedule.local<Index>(rows);
  }

 private:
  void accumulate(const Frame& frame, const Band& band, float* sums) const override {
    patches.row_offsets(band.rows, frame.at(row_offsets_));
    const Index width = p_.across.outputs, all_filters = p_.groups * p_.filters;
    const Panels panels(band.columns);
    for (Index group = 0; group < p_.groups; ++group)
      for (Index i = 0; i < panels.count; ++i) {
        const Index filter = group * p_.filters + panels[i].begin, columns = panels[i].size(),
                    step = round_up(columns, kLanes);
        const float* dy = frame.at(p_.dy) + band.rows.begin * width * all_filters + filter;
        if (columns != all_filters || columns != step) {
          pack_matrix({dy, all_filters, 1}, band.rows.size() * width, columns, frame.at(packed_), step);
          dy = frame.at(packed_);
        }
        // A kernel row's values are adjacent, where its taps are.
        for (Index row = 0; row < std::ssize(patch_offsets_); row += run_)
          multiply({.a = band.patches + group * p_.channels,
                    .a_rows = patch_offsets_.data() + row,
                    .a_pitch = is_adjacent_,
                    .a_segments = frame.at(row_offsets_),
                    .a_step = patches.pixel_step(),
                    .segments = band.rows.size(),
                    .length = width,
                    .b = dy,
                    .b_step = step,
                    .c = sums + filter,
                    .c_rows = sum_rows_.data() + row,
                    .columns = columns,
                    .accumulate = !band.is_first,
                    .prefetcher = band.prefetcher},
                   run_);
      }
  }

  Indices patch_offsets_, sum_rows_;
  Index run_;  // rows in one product
  bool is_adjacent_;
  Scratch<float> packed_;
  Scratch<Index> row_offsets_;
};

}  // namespace

std::shared_ptr<Correlator> direct_correlator(const Correlation& c, Schedule& schedule) {
  return std::make_shared<DirectCorrelator>(c, schedule);
}

std::shared_ptr<WeightGradient> direct_weight_gradient(const WeightProduct& p, Schedule& schedule) {
  return std::make_shared<DirectWeightGradient>(p, schedule);
}

}  // namespace mlcore::cpu
