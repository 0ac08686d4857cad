// The patches of channels-last images that lie under a grid of outputs. All the images' rows of outputs are
// numbered in one sequence. A band of them is copied with its zero padding into cache, so that no kernel
// meets an edge.
#pragma once

#include "correlation.h"
#include "cpu/stages.h"

namespace mlcore::cpu {

class Patches {
 public:
  // If `overread`, a whole vector can be read from any value on.
  Patches(const Images& images, ConvAxis down, ConvAxis across, Schedule& schedule, bool overread = false);

  // Makes room for bands of up to this many rows.
  void reserve(Index rows, Schedule& schedule);
  Index rows_per_image() const { return down_.outputs; }
  double cycles(double rows) const;

  const float* stage(const Frame& frame, Range band) const;
  void prefetch(const Frame& frame, Range band, Prefetcher& prefetcher) const;

  // Offsets, in floats, within what `stage` returns.
  Index tap(Index i, Index j) const { return (i * down_.dilation * width_ + j * across_.dilation) * depth_; }
  Index pixel_step() const { return across_.stride * depth_; }
  Index row(Range band, Index row) const {
    return (padded_row(row) - padded_row(band.begin)) * width_ * depth_;
  }
  void row_offsets(Range band, Index* offsets) const;
  void pixel_offsets(Range band, Index* offsets) const;

 private:
  Index padded_row(Index row) const {
    return row / down_.outputs * height_ + row % down_.outputs * down_.stride;
  }
  template <class Visit>
  void for_rows(Range band, Visit visit) const;

  Operand x_;
  Stages prologue_;
  ConvAxis down_, across_;
  Index depth_;           // floats in a pixel
  Index height_, width_;  // with the padding
  bool is_staged_;
  Scratch<float> room_;
};

}  // namespace mlcore::cpu
