// What the methods of convolution share. Images are channels-last. The forward pass and the input gradient
// are both correlations, so a method is one correlator and one weight gradient.
#pragma once

#include <memory>

#include "cpu/matrix.h"
#include "cpu/patches.h"
#include "cpu/tile.h"

namespace mlcore::cpu {

// One tap's weights, by input and output.
inline Matrix tap_weights(const Frame& frame, const Correlation& c, Index i, Index j, Index group = 0) {
  const Index offset =
      c.down.first_weight + i * c.down.weight_step + c.across.first_weight + j * c.across.weight_step;
  return {frame.at(c.weights) + group * c.group_step + offset, c.in_step, c.out_step};
}

// dw[kh][kw][c][k] = sum over pixels of x[pixel + (kh, kw)][c] · dy[pixel][k].
struct WeightProduct : Conv {
  Operand dw, dy;
  Images x;
};

// The rows that these rows of tiles cover, where each image has `rows` and a tile `height` of them.
inline Range rows_under(Range tiles, Index rows, Index height) {
  const Index per_image = ceil_div(rows, height);
  const auto first = [&](Index tile) { return tile / per_image * rows + tile % per_image * height; };
  return {first(tiles.begin), first(tiles.end)};
}

// A few of a part's rows of patches, for its share of the output channels.
struct Band {
  const float* patches;
  Range rows, columns;
  bool is_first, is_last;  // of the part's
  Prefetcher* prefetcher;
};

// Parts split the rows of patches and the output channels of a group, and take their rows a band at a time.
class Method {
 public:
  virtual ~Method() = default;

  // About how long a part of this size takes.
  virtual double cycles(Index rows, Index columns) const = 0;
  // Makes room for bands of up to this size.
  virtual void reserve(Index rows, Index columns, Schedule& schedule) = 0;

  Patches patches;
  Index columns;
  Index best_band = 1;  // rows
  Index height = 1;     // a row of patches covers this many rows of outputs

 protected:
  Method(Patches patches, Index columns) : patches(std::move(patches)), columns(columns) {}
};

class Correlator : public Method {
 public:
  // Writes the band's results. The epilogue is the caller's to run.
  virtual void compute(const Frame& frame, const Band& band) const = 0;

 protected:
  Correlator(const Correlation& c, Patches patches, Index columns)
      : Method(std::move(patches), columns), c_(c) {}

  // Where in `out` a row's first result goes, and each pixel's.
  Index result_offset(Index row) const;
  void result_offsets(Range rows, Index* offsets) const;

  Correlation c_;
};

class WeightGradient : public Method {
 public:
  // Works the band into `sums`, which is laid out like dw and must be right after the last band.
  virtual void accumulate(const Frame& frame, const Band& band, float* sums) const = 0;

 protected:
  WeightGradient(const WeightProduct& p, Patches patches, Index columns)
      : Method(std::move(patches), columns), p_(p) {}

  WeightProduct p_;
};

// Calls visit(band, the next one) over `rows`, in nearly equal bands of at most `most` rows.
template <class Visit>
void for_bands(Range rows, Index most, Visit visit) {
  const Index count = ceil_div(rows.size(), most);
  for (Index i = 0; i < count; ++i) {
    const Range band = Part{i, count}.of(rows);
    visit(band, Range{band.end, std::min(rows.end, band.end + most)});
  }
}

// Each of these gives null for shapes that it doesn't suit, except the direct method, which takes all.
using MakeCorrelator = std::shared_ptr<Correlator>(const Correlation&, Schedule&);
using MakeWeightGradient = std::shared_ptr<WeightGradient>(const WeightProduct&, Schedule&);
MakeCorrelator winograd_correlator, depthwise_correlator, narrow_correlator, direct_correlator;
MakeWeightGradient winograd_weight_gradient, depthwise_weight_gradient, narrow_weight_gradient,
    direct_weight_gradient;

}  // namespace mlcore::cpu
