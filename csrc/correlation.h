// A convolution and its input gradient, both as correlations of channels-last images.
#pragma once

#include <algorithm>
#include <numeric>

#include "plan.h"

namespace mlcore {

// One spatial axis: output i reads inputs i · stride + tap · dilation - padding.
struct ConvAxis {
  Index inputs, outputs, taps, stride, padding, dilation;

  Index reach() const { return taps ? (taps - 1) * dilation + 1 : 1; }
  Index extent() const { return (outputs - 1) * stride + reach(); }
  bool overhangs() const { return padding > 0 || extent() - padding > inputs; }
  // Every input by itself, as if there were no convolution along this axis.
  static ConvAxis plain(Index size) { return {size, size, 1, 1, 0, 1}; }
};

// Images, or the prologue that computes them.
struct Images {
  Operand operand;
  std::vector<Instruction> prologue = {};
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

// One axis of a correlation, and where it finds its weights and puts its results.
struct Sweep : ConvAxis {
  Index first_weight, weight_step;  // offsets of the taps
  Index first_result, result_step;  // positions of the outputs
};

// out[pixel][o] = bias[o] + sum over taps and i of in[pixel + tap][i] · w[tap][i][o], within each group.
struct Correlation {
  Operand out, weights, bias;
  Images in;
  Index images, groups, ins, outs;      // channels in one group
  Index in_step, out_step, group_step;  // of the weights
  Sweep down, across;
};

// y, x, w (filters, channels, kh, kw) with any strides, bias (optional)
inline Correlation forward_correlation(const Instruction& instruction) {
  const std::vector<Operand>& operands = instruction.operands;
  const Operand &y = operands[0], &x = operands[1], &w = operands[2];
  const Conv conv(instruction.parameters, x, w, y);
  return {.out = y,
          .weights = w,
          .bias = operands.size() > 3 ? operands[3] : Operand{},
          .in = {x, instruction.prologue},
          .images = conv.images,
          .groups = conv.groups,
          .ins = conv.channels,
          .outs = conv.filters,
          .in_step = w.strides[1],
          .out_step = w.strides[0],
          .group_step = conv.filters * w.strides[0],
          .down = {conv.down, 0, w.strides[2], 0, 1},
          .across = {conv.across, 0, w.strides[3], 0, 1}};
}

// The inputs at phase, phase + stride, ... are reached by evenly spaced taps alone, so their gradient is a
// dense correlation of dy with those taps, last tap first.
inline Sweep phase_sweep(ConvAxis axis, Index phase, Index weight_step) {
  const Index common = std::gcd(axis.stride, axis.dilation), spacing = axis.stride / common;
  Index last = axis.taps - 1;
  while (last >= 0 && (phase + axis.padding - last * axis.dilation) % axis.stride != 0) --last;
  const ConvAxis over_dy{
      .inputs = axis.outputs,
      .outputs = ceil_div(axis.inputs - phase, axis.stride),
      .taps = last < 0 ? 0 : last / spacing + 1,
      .stride = 1,
      .padding = last < 0 ? 0 : (last * axis.dilation - phase - axis.padding) / axis.stride,
      .dilation = axis.dilation / common};
  return {over_dy, last * weight_step, -spacing * weight_step, phase, axis.stride};
}

// dx, dy, w. There is a correlation for each phase. Their results interleave, and together fill dx.
inline std::vector<Correlation> gradient_correlations(const Instruction& instruction) {
  const Operand &dx = instruction.operands[0], &dy = instruction.operands[1], &w = instruction.operands[2];
  const Conv conv(instruction.parameters, dx, w, dy);
  std::vector<Correlation> phases;
  for (Index i = 0; i < std::min(conv.down.stride, conv.down.inputs); ++i)
    for (Index j = 0; j < std::min(conv.across.stride, conv.across.inputs); ++j)
      phases.push_back({.out = dx,
                        .weights = w,
                        .bias = {},
                        .in = {dy, instruction.prologue},
                        .images = conv.images,
                        .groups = conv.groups,
                        .ins = conv.filters,
                        .outs = conv.channels,
                        .in_step = w.strides[0],
                        .out_step = w.strides[1],
                        .group_step = conv.filters * w.strides[0],
                        .down = phase_sweep(conv.down, i, w.strides[2]),
                        .across = phase_sweep(conv.across, j, w.strides[3])});
  return phases;
}

}  // namespace mlcore
