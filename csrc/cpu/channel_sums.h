// Sums down the rows of a matrix whose columns are channels: bias gradients, and batch norm's statistics.
#pragma once

#include "cpu/formula.h"

namespace mlcore::cpu {

// Each channel has two running totals, in float64.
struct ChannelSum {
  std::string_view name;
  // Adds a few rows of one vector of channels. It may touch a whole vector of each total.
  void (*add)(const Span* inputs, Index rows, Index lanes, double* first, double* second);
  // Writes one channel's results, `step` apart, from its totals over all rows.
  void (*finish)(double first, double second, Index rows, float* out, Index step);
};

const ChannelSum* find_channel_sum(std::string_view name);  // null if there is none

}  // namespace mlcore::cpu
