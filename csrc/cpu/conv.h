// The geometry that the three passes of convolution share. Images are channels-last.
#pragma once

#include <cstring>

#include "cpu/schedule.h"

namespace mlcore::cpu {

// One spatial axis: output i reads inputs i · stride + tap · dilation - padding.
struct ConvAxis {
  Index inputs, outputs, taps, stride, padding, dilation;
};

// Parameters: stride, padding and dilation, each for rows and columns; groups.
struct Conv {
  Conv(const Indices& p, const Operand& x, const Operand& w, const Operand& y)
      : images(x.shape[0]),
        groups(p[6]),
        channels(w.shape[1]),
        filters(w.shape[0] / groups),
        down{x.shape[2], y.shape[2], w.shape[2], p[0], p[2], p[4]},
        across{x.shape[3], y.shape[3], w.shape[3], p[1], p[3], p[5]} {}

  Index images, groups;
  Index channels, filters;  // in one group
  ConvAxis down, across;
};

// The patches under a grid of outputs. All the images' rows are numbered in one sequence, and a band of them
// is copied with its zero padding into cache, so the tile core never meets an edge.
class Patches {
 public:
  Patches(ConvAxis down, ConvAxis across, Index depth)
      : down_(down), across_(across), depth_(depth), height_(extent(down)), width_(extent(across)) {
    is_padded_ = overhangs(down) || overhangs(across);
    if (!is_padded_) height_ = down.inputs, width_ = across.inputs;
  }

  // Offsets, in floats, within what `stage` returns.
  Index tap(Index i, Index j) const { return (i * down_.dilation * width_ + j * across_.dilation) * depth_; }
  Index pixel_step() const { return across_.stride * depth_; }
  Index row(Range band, Index row) const {
    return (padded_row(row) - padded_row(band.begin)) * width_ * depth_;
  }

  // The room that `stage` needs for any band of this many rows.
  Index floats(Index rows) const {
    const Index images = ceil_div(rows - 1, down_.outputs) + 1;
    return is_padded_ ? (rows * down_.stride + images * reach(down_)) * width_ * depth_ : 0;
  }

  const float* stage(const float* x, Range band, float* room) const {
    const Index first = padded_row(band.begin), end = padded_row(band.end - 1) + reach(down_);
    if (!is_padded_) return x + ((first - down_.padding) * width_ - across_.padding) * depth_;
    const Index left = std::clamp<Index>(across_.padding, 0, width_);
    const Index right = std::clamp<Index>(across_.padding + across_.inputs, left, width_);
    float* to = room;
    for (Index at = first, image = first / height_, row = first % height_; at < end;
         ++at, to += width_ * depth_) {
      const Index source = row - down_.padding;
      if (source < 0 || source >= down_.inputs || left == right) {
        std::fill_n(to, width_ * depth_, 0.0f);
      } else {
        const Index pixel = (image * down_.inputs + source) * across_.inputs + left - across_.padding;
        std::fill_n(to, left * depth_, 0.0f);
        std::copy_n(x + pixel * depth_, (right - left) * depth_, to + left * depth_);
        std::fill_n(to + right * depth_, (width_ - right) * depth_, 0.0f);
      }
      if (++row == height_) row = 0, ++image;
    }
    return room;
  }

 private:
  static Index reach(ConvAxis axis) { return (axis.taps - 1) * axis.dilation + 1; }
  static Index extent(ConvAxis axis) { return (axis.outputs - 1) * axis.stride + reach(axis); }
  static bool overhangs(ConvAxis axis) {
    return axis.padding > 0 || extent(axis) - axis.padding > axis.inputs;
  }
  Index padded_row(Index row) const {
    return row / down_.outputs * height_ + row % down_.outputs * down_.stride;
  }

  ConvAxis down_, across_;
  Index depth_;           // floats in a pixel
  Index height_, width_;  // with the padding
  bool is_padded_;
};

// Calls body(band) over `rows`, in nearly equal bands of at most `most` rows.
template <class Body>
void for_bands(Range rows, Index most, Body body) {
  const Index count = ceil_div(rows.size(), most);
  for (Index i = 0; i < count; ++i) {
    const Range band = Part{i, count}.of(rows.size());
    body(Range{rows.begin + band.begin, rows.begin + band.end});
  }
}

}  // namespace mlcore::cpu
