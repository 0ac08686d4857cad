// The weight gradient of a convolution.
#include "cpu/conv.h"
#include "cpu/kernels.h"

namespace mlcore::cpu {

namespace {

// Parts that share filters keep separate sums, which are added in order, so the result is repeatable.
void schedule_method(std::shared_ptr<WeightGradient> method, const Operand& dw, const Operand& dy,
                     Schedule& schedule) {
  const Index rows = dy.shape[0] * method->patches.rows_per_image(), columns = method->columns,
              size = dw.size();
  const Grid grid = Grid::choose(schedule, rows, columns, [&](Index own, Index share) {
    const double partial_sums = own < rows ? 24.0 * size * share / columns / kLanes : 0;
    return method->cycles(own, share) + method->patches.cycles(own) + partial_sums;
  });
  const Index slices = grid.row_parts, band = std::clamp<Index>(method->best_band, 1, ceil_div(rows, slices));
  method->patches.reserve(band, schedule);
  method->reserve(band, grid.most_columns(columns), schedule);
  const Scratch<float> partials = schedule.shared((slices - 1) * size);

  schedule.add(grid.parts(), [=](const Frame& frame, Part part) {
    const Part slice = grid.row_part(part);
    const Range own = slice.of(rows), share = grid.column_part(part).of(columns, kLanes);
    if (share.size() == 0) return;
    float* const sums = slice.index == 0 ? frame.at(dw) : frame.at(partials) + (slice.index - 1) * size;
    for_bands(own, band, [&](Range now, Range next) {
      Prefetcher prefetcher;
      const Range dy_rows = rows_under(next, dy.shape[2], method->height);
      const Index step = dy.shape[1] * dy.shape[3];
      method->patches.prefetch(frame, next, prefetcher);
      if (share.size() == columns) prefetcher.add(frame.at(dy) + dy_rows.begin * step, dy_rows.size() * step);
      method->accumulate(frame,
                         {method->patches.stage(frame, now), now, share, now.begin == own.begin,
                          now.end == own.end, &prefetcher},
                         sums);
    });
  });
  if (slices == 1) return;
  schedule.add(schedule.split(4.0 * size * slices / kLanes, ceil_div(size, kLanes)),
               [=](const Frame& frame, Part part) {
                 const Range own = part.of(size, kLanes);
                 float* const sums = frame.at(dw);
                 for (Index slice = 1; slice < slices; ++slice) {
                   const float* const partial = frame.at(partials) + (slice - 1) * size;
                   for (Index i = own.begin; i < own.end; ++i) sums[i] += partial[i];
                 }
               });
}

}  // namespace

// dw (stored as kh, kw, channels, filters), x, dy
void conv2d_weight_gradient(const Instruction& instruction, Schedule& schedule) {
  const Operand &dw = instruction.operands[0], &x = instruction.operands[1], &dy = instruction.operands[2];
  if (dy.size() == 0)
    return schedule.add(1, [=](const Frame& frame, Part) { std::fill_n(frame.at(dw), dw.size(), 0.0f); });
  const WeightProduct product{Conv(instruction.parameters, x, dw, dy), dw, dy, {x, instruction.prologue}};
  for (MakeWeightGradient* make :
       {winograd_weight_gradient, depthwise_weight_gradient, narrow_weight_gradient, direct_weight_gradient})
    if (auto method = make(product, schedule)) return schedule_method(method, dw, dy, schedule);
}

}  // namespace mlcore::cpu
