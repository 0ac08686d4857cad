// Convolution and its input gradient, as correlations.
#include "cpu/conv.h"

#include "cpu/kernels.h"

namespace mlcore::cpu {

Index Correlator::result_offset(Index row) const {
  const Index out_row = row / c_.down.outputs * c_.out.shape[2] + c_.down.first_result +
                        row % c_.down.outputs * c_.down.result_step;
  return (out_row * c_.out.shape[3] + c_.across.first_result) * c_.out.shape[1];
}

void Correlator::result_offsets(Range rows, Index* offsets) const {
  const Index width = c_.across.outputs, step = c_.across.result_step * c_.out.shape[1];
  for (Index row = rows.begin; row < rows.end; ++row)
    for (Index j = 0, offset = result_offset(row); j < width; ++j, offset += step) *offsets++ = offset;
}

namespace {

std::shared_ptr<Correlator> best_correlator(const Correlation& c, Schedule& schedule) {
  for (MakeCorrelator* make : {winograd_correlator, depthwise_correlator, narrow_correlator})
    if (auto correlator = make(c, schedule)) return correlator;
  return direct_correlator(c, schedule);
}

// The correlations' results interleave, and together fill `out`. They take turns on each band, and then the
// epilogue runs on it. Rows here count as many rows of `out` as a row of any one's patches reaches over.
void schedule_correlations(const std::vector<Correlation>& correlations, const Instruction& instruction,
                           Schedule& schedule) {
  const Operand& out = instruction.operands[0];
  const Stages epilogue(instruction.epilogue, schedule);
  std::vector<std::shared_ptr<Correlator>> methods;
  for (const Correlation& c : correlations) methods.push_back(best_correlator(c, schedule));
  const Index height = methods[0]->height * correlations[0].down.result_step,
              per_image = ceil_div(out.shape[2], height);
  const Index rows = out.shape[0] * per_image, columns = methods[0]->columns, channels = out.shape[1],
              width = out.shape[3];

  const Grid grid = Grid::choose(schedule, rows, columns, [&](Index rows, Index share) {
    double cycles = epilogue.cycles(1.0 * rows * height * width * channels * share / columns);
    for (const auto& method : methods) cycles += method->cycles(rows, share) + method->patches.cycles(rows);
    return cycles;
  });
  Index band = ceil_div(rows, grid.row_parts);
  for (const auto& method : methods) band = std::clamp<Index>(method->best_band, 1, band);
  for (const auto& method : methods) {
    method->patches.reserve(band, schedule);
    method->reserve(band, grid.most_columns(columns), schedule);
  }

  epilogue.add_phase(schedule, grid.parts(), [=](const Frame& frame, Part part) {
    const Range own = grid.row_part(part).of(rows), share = grid.column_part(part).of(columns, kLanes);
    if (share.size() == 0) return;
    for_bands(own, band, [&](Range now, Range next) {
      const Range out_rows = rows_under(now, out.shape[2], height);
      const Range positions{out_rows.begin * width * channels, out_rows.end * width * channels};
      Prefetcher prefetcher;
      if (share.size() == columns) {
        prefetcher.add(frame.at(out) + positions.begin, positions.size());
        epilogue.prefetch(frame, {nullptr, 0, positions.begin, 0, 1, positions.size()}, prefetcher);
      }
      for (const auto& method : methods) {
        const auto its = [&, count = method->patches.rows_per_image()](Range range) {
          const auto row = [&](Index row) {
            return row / per_image * count + std::min(row % per_image, count);
          };
          return Range{row(range.begin), row(range.end)};
        };
        if (method == methods[0]) method->patches.prefetch(frame, its(next), prefetcher);
        if (const Range band = its(now); band.size())
          method->compute(frame, {method->patches.stage(frame, band), band, share,
                                  band.begin == its(own).begin, false, &prefetcher});
      }
      const bool is_whole = share.size() == columns;
      for (Index first = share.begin; first < (is_whole ? 1 : channels); first += columns)
        epilogue.apply(frame, {frame.at(out) + positions.begin + first, channels, positions.begin + first,
                               channels, out_rows.size() * width, is_whole ? channels : share.size()});
    });
  });
}

}  // namespace

void conv2d(const Instruction& instruction, Schedule& schedule) {
  if (instruction.operands[0].size())
    schedule_correlations({forward_correlation(instruction)}, instruction, schedule);
}

void conv2d_input_gradient(const Instruction& instruction, Schedule& schedule) {
  if (instruction.operands[0].size())
    schedule_correlations(gradient_correlations(instruction), instruction, schedule);
}

}  // namespace mlcore::cpu
