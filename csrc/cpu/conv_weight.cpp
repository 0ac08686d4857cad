// dw[kh][kw][c][k] = sum over pixels of x[pixel + (kh, kw)][c] * dy[pixel][k].
// Threads split the filters, the pixels or both. Partial sums over pixels are added in part order, so the
// result is repeatable.
#include <memory>

#include "cpu/conv.h"
#include "cpu/kernels.h"
#include "cpu/matrix.h"
#include "cpu/tile.h"
#include "cpu/tune.h"

namespace mlcore::cpu {
namespace {

class WeightGradient {
 public:
  WeightGradient(const Instruction& instruction, Schedule& schedule)
      : dw_(instruction.operands[0]),
        x_(instruction.operands[1]),
        dy_(instruction.operands[2]),
        conv_(instruction.parameters, x_, dw_, dy_),
        patches_(conv_.down, conv_.across, conv_.groups * conv_.channels),
        width_(conv_.across.outputs),
        rows_(conv_.images * conv_.down.outputs),
        all_filters_(conv_.groups * conv_.filters) {
    for (Index i = 0; i < conv_.down.taps; ++i)
      for (Index j = 0; j < conv_.across.taps; ++j)
        for (Index c = 0; c < conv_.channels; ++c) {
          sum_rows_.push_back(patch_offsets_.size() * all_filters_);
          patch_offsets_.push_back(patches_.tap(i, j) + c);
        }
    const Index depth = patch_offsets_.size();
    const auto cost = [&](Index rows, Index filters) {
      const double moved = 4.0 * rows * width_ * conv_.channels + (rows < rows_ ? 16.0 * depth * filters : 0);
      return conv_.groups * (multiply_cycles(depth, filters, rows * width_) + moved / kLanes);
    };
    grid_ = Grid::cheapest(schedule.split(cost(rows_, conv_.filters), std::max<Index>(1, rows_)), rows_,
                           conv_.filters, cost);
    band_ = std::max<Index>(1, std::min(rows_, ceil_div(tune("WP", 256), width_)));
    staged_ = schedule.local(patches_.floats(band_));
    packed_ = schedule.local(band_ * width_ * kPanel);
    row_offsets_ = schedule.local<Index>(band_);
    partials_ = schedule.shared((grid_.row_parts - 1) * dw_.size());
  }

  Grid grid() const { return grid_; }

  void multiply_part(const Frame& frame, Part part) const {
    const Part slice = grid_.row_part(part);
    const Range rows = slice.of(rows_), filters = grid_.column_part(part).of(conv_.filters, kLanes);
    float* const sums =
        slice.index == 0 ? frame.at(dw_) : frame.at(partials_) + (slice.index - 1) * dw_.size();
    if (rows_ == 0) std::fill_n(sums, dw_.size(), 0.0f);
    const Panels panels(filters.size());
    for_bands(rows, band_, [&](Range band) {
      const float* const patches = patches_.stage(frame.at(x_), band, frame.at(staged_));
      for (Index row = band.begin; row < band.end; ++row)
        frame.at(row_offsets_)[row - band.begin] = patches_.row(band, row);
      for (Index group = 0; group < conv_.groups; ++group)
        for (Index i = 0; i < panels.count; ++i) {
          const Index filter = group * conv_.filters + filters.begin + panels[i].begin,
                      columns = panels[i].size();
          const Index step = round_up(columns, kLanes);
          const float* dy = frame.at(dy_) + band.begin * width_ * all_filters_ + filter;
          if (columns != all_filters_ || columns != step) {
            pack_matrix({dy, all_filters_, 1}, band.size() * width_, columns, frame.at(packed_), step);
            dy = frame.at(packed_);
          }
          multiply({.a = patches + group * conv_.channels,
                    .a_rows = patch_offsets_.data(),
                    .a_segments = frame.at(row_offsets_),
                    .a_step = patches_.pixel_step(),
                    .segments = band.size(),
                    .length = width_,
                    .b = dy,
                    .b_step = step,
                    .c = sums + filter,
                    .c_rows = sum_rows_.data(),
                    .columns = columns,
                    .accumulate = band.begin > rows.begin},
                   patch_offsets_.size());
        }
    });
  }

  void add_partials(const Frame& frame, Part part) const {
    const Range own = part.of(dw_.size(), kLanes);
    float* const dw = frame.at(dw_);
    for (Index slice = 1; slice < grid_.row_parts; ++slice) {
      const float* const partial = frame.at(partials_) + (slice - 1) * dw_.size();
      for (Index i = own.begin; i < own.end; ++i) dw[i] += partial[i];
    }
  }

 private:
  Operand dw_, x_, dy_;
  Conv conv_;
  Patches patches_;
  Index width_, rows_, all_filters_, band_;
  Indices patch_offsets_, sum_rows_;  // by (kh, kw, c)
  Grid grid_;
  Scratch<float> staged_, packed_, partials_;
  Scratch<Index> row_offsets_;
};

}  // namespace

// dw (stored as kh, kw, channels, filters), x, dy
void conv2d_weight_gradient(const Instruction& instruction, Schedule& schedule) {
  const Index size = instruction.operands[0].size();
  if (size == 0) return;
  const auto job = std::make_shared<const WeightGradient>(instruction, schedule);
  const Grid grid = job->grid();
  schedule.add(grid.parts(), [=](const Frame& frame, Part part) { job->multiply_part(frame, part); });
  if (grid.row_parts > 1)
    schedule.add(schedule.split(4.0 * size * grid.row_parts / kLanes, ceil_div(size, kLanes)),
                 [=](const Frame& frame, Part part) { job->add_partials(frame, part); });
}

}  // namespace mlcore::cpu
