// Convolution to a few channels, which would leave most of each vector empty. Here a vector spans a kernel
// row's taps as well: an input pixel adds a strip of taps × channels values to the output row, and the strips
// overlap.
#include "cpu/conv.h"

namespace mlcore::cpu {
namespace {

constexpr Index kBandStrips = 8192, kBandPixels = 512;  // in floats; for the weight gradient

bool is_narrow(ConvAxis across, Index groups, Index outs) {
  const bool saves_a_third =
      3 * ceil_div(across.taps * outs, kLanes) <= 2 * across.taps * ceil_div(outs, kLanes);
  return groups == 1 && across.stride == 1 && across.dilation == 1 && across.taps > 1 && saves_a_third &&
         across.taps * outs <= std::max<Index>(kPanel, 48) && outs <= kLanes;
}

// A strip's taps run backwards, since a later tap of an input pixel belongs to an earlier output.
class NarrowCorrelator : public Correlator {
 public:
  NarrowCorrelator(const Correlation& c, Schedule& schedule)
      : Correlator(c, {c.in, c.down, ConvAxis::plain(c.across.inputs), schedule}, c.outs),
        length_(c.across.taps * c.outs),
        padded_(round_up(length_, kLanes)),
        pitch_(padded_ + kLanes) {
    for (Index i = 0; i < c.down.taps; ++i) segments_.push_back(patches.tap(i, 0));
    const Index width = c.across.inputs, values = c.across.outputs * c.outs;
    best_band = kBandStrips / (width * pitch_);
    // Pixel p's strip starts at (p - lead) · outs in the output row.
    const Index lead = c.across.taps - 1 - c.across.padding;
    for (Index at = 0; at < values; at += kLanes) {
      const Index first = std::max<Index>(0, at / c.outs + lead - c.across.taps + 1);
      const Index end = std::min(width, (std::min(at + kLanes, values) - 1) / c.outs + lead + 1);
      overlaps_.push_back({first * pitch_ + at - (first - lead) * c.outs, end - first});
    }
  }

  double cycles(Index rows, Index) const override {
    return multiply_cycles(rows * c_.across.inputs, length_, c_.down.taps * c_.ins + 4);
  }

  void reserve(Index rows, Index, Schedule& schedule) override {
    const Index pixels = rows * c_.across.inputs;
    strip_rows_ = multiples(pixels, pitch_);
    pixels_ = schedule.local<Index>(pixels);
    packed_ = schedule.local(c_.down.taps * c_.ins * padded_);
    strips_ = schedule.local(kLanes + pixels * pitch_);
    biases_ = schedule.local(overlaps_.size() * kLanes);
    row_ = schedule.local(c_.across.outputs * c_.outs);
  }

 private:
  struct Overlap {
    Index offset, strips;  // for one vector of an output row
  };

  void prepare(const Frame& frame) const {
    std::fill_n(frame.at(strips_), kLanes + strip_rows_.size() * pitch_, 0.0f);  // the gaps stay zero
    std::fill_n(frame.at(packed_), c_.down.taps * c_.ins * padded_, 0.0f);
    for (Index i = 0; i < c_.down.taps; ++i)
      for (Index j = 0; j < c_.across.taps; ++j)
        copy_matrix(tap_weights(frame, c_, i, j), c_.ins, c_.outs,
                    frame.at(packed_) + i * c_.ins * padded_ + length_ - (j + 1) * c_.outs, padded_);
    std::fill_n(frame.at(biases_), overlaps_.size() * kLanes, 0.0f);
    if (c_.bias)
      copy_matrix({frame.at(c_.bias), 0, 1}, c_.across.outputs, c_.outs, frame.at(biases_), c_.outs);
  }

  void compute(const Frame& frame, const Band& band) const override {
    if (band.is_first) prepare(frame);
    patches.pixel_offsets(band.rows, frame.at(pixels_));
    float* strips = frame.at(strips_) + kLanes;
    const Panels panels({0, length_});
    const Index pixels = band.rows.size() * c_.across.inputs;
    const bool has_one_channel = c_.ins == 1;  // then the kernel's rows make one segment
    for (Index i = 0; i < panels.count; ++i)
      multiply({.a = band.patches,
                .a_rows = frame.at(pixels_),
                .a_pitch = frame.at(pixels_)[pixels - 1] == (pixels - 1) * c_.ins ? c_.ins : 0,
                .a_segments = segments_.data(),
                .a_step = has_one_channel ? patches.tap(1, 0) : 1,
                .segments = has_one_channel ? 1 : c_.down.taps,
                .length = has_one_channel ? c_.down.taps : c_.ins,
                .b = frame.at(packed_) + panels[i].begin,
                .b_step = padded_,
                .c = strips + panels[i].begin,
                .c_rows = strip_rows_.data(),
                .columns = panels[i].size(),
                .prefetcher = band.prefetcher},
               pixels);
    for (Index row = band.rows.begin; row < band.rows.end; ++row, strips += c_.across.inputs * pitch_) {
      float* const out = frame.at(c_.out) + result_offset(row);
      const bool is_spaced = c_.across.result_step > 1;
      add_strips(strips, frame.at(biases_), is_spaced ? frame.at(row_) : out);
      if (is_spaced)
        copy_matrix({frame.at(row_), c_.outs, 1}, c_.across.outputs, c_.outs, out,
                    c_.across.result_step * c_.outs);
    }
  }

  void add_strips(const float* strips, const float* biases, float* out) const {
    const Index step = pitch_ - c_.outs;
    const Overlap* overlap = overlaps_.data();
    for_vectors(c_.across.outputs * c_.outs, [&](Index at, Index lanes) {
      const auto [offset, count] = *overlap++;
      Vec sum = load(biases + at);
      for (Index strip = 0; strip < count; ++strip) sum += load(strips + offset + strip * step);
      store(out + at, sum, lanes);
    });
  }

  Index length_, padded_, pitch_;  // of a strip: its values; in whole vectors; with the gap after it
  Indices segments_, strip_rows_;
  std::vector<Overlap> overlaps_;
  Scratch<float> packed_, strips_, biases_, row_;
  Scratch<Index> pixels_;
};

// The strip of dy that an input pixel reaches is contiguous, so it is a row of the tile core's b as it lies.
class NarrowWeightGradient : public WeightGradient {
 public:
  NarrowWeightGradient(const WeightProduct& p, Schedule& schedule)
      : WeightGradient(p, {p.x, p.down, ConvAxis::plain(p.across.inputs), schedule}, p.filters),
        strips_(
            {p.dy}, ConvAxis::plain(p.down.outputs),
            {p.across.outputs, p.across.inputs, p.across.taps, 1, p.across.taps - 1 - p.across.padding, 1},
            schedule, true),
        length_(p.across.taps * p.filters) {
    for (Index i = 0; i < p.down.taps; ++i)
      for (Index c = 0; c < p.channels; ++c) patch_offsets_.push_back(patches.tap(i, 0) + c);
    total_rows_ = multiples(patch_offsets_.size(), length_);
    best_band = ceil_div(kBandPixels, p.across.inputs);
  }

  double cycles(Index rows, Index) const override {
    return multiply_cycles(patch_offsets_.size(), length_, rows * p_.across.inputs) + strips_.cycles(rows);
  }

  void reserve(Index rows, Index, Schedule& schedule) override {
    strips_.reserve(rows, schedule);
    totals_ = schedule.local(patch_offsets_.size() * length_);
    row_offsets_ = schedule.local<Index>(rows);
  }

 private:
  void accumulate(const Frame& frame, const Band& band, float* sums) const override {
    patches.row_offsets(band.rows, frame.at(row_offsets_));
    const float* const dy = strips_.stage(frame, band.rows);
    const Index filters = p_.filters, channels = p_.channels;
    const Panels panels({0, length_});
    for (Index i = 0; i < panels.count; ++i)
      multiply({.a = band.patches,
                .a_rows = patch_offsets_.data(),
                .a_segments = frame.at(row_offsets_),
                .a_step = channels,
                .segments = band.rows.size(),
                .length = p_.across.inputs,
                .b = dy + panels[i].begin,
                .b_step = filters,
                .b_gap = length_ - filters,
                .c = frame.at(totals_) + panels[i].begin,
                .c_rows = total_rows_.data(),
                .columns = panels[i].size(),
                .accumulate = !band.is_first,
                .prefetcher = band.prefetcher},
               patch_offsets_.size());
    for (Index i = 0; band.is_last && i < p_.down.taps; ++i)
      for (Index j = 0; j < p_.across.taps; ++j, sums += channels * filters)
        copy_matrix({frame.at(totals_) + i * channels * length_ + length_ - (j + 1) * filters, length_, 1},
                    channels, filters, sums, filters);
  }

  Patches strips_;
  Index length_;
  Indices patch_offsets_, total_rows_;  // by (kh, c)
  Scratch<float> totals_;
  Scratch<Index> row_offsets_;
};

}  // namespace

std::shared_ptr<Correlator> narrow_correlator(const Correlation& c, Schedule& schedule) {
  if (!is_narrow(c.across, c.groups, c.outs) || c.down.taps == 0) return nullptr;
  return std::make_shared<NarrowCorrelator>(c, schedule);
}

std::shared_ptr<WeightGradient> narrow_weight_gradient(const WeightProduct& p, Schedule& schedule) {
  return is_narrow(p.across, p.groups, p.filters) ? std::make_shared<NarrowWeightGradient>(p, schedule)
                                                  : nullptr;
}

}  // namespace mlcore::cpu
