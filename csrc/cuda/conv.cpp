// Convolution and its gradients as implicit products. The patches of an image are a matrix with a row for
// each output pixel, and a column for each tap and channel.
#include "cuda/kernels.h"
#include "cuda/product.h"

namespace mlcore::cuda {
namespace {

Conv checked_conv(const Instruction& instruction, const Operand& x, const Operand& w, const Operand& y) {
  const Conv conv(instruction.parameters, x, w, y);
  for (const ConvAxis& axis : {conv.down, conv.across})
    if (std::max({axis.inputs, axis.extent(), axis.padding}) >= Axis::kOutside / 4)
      throw std::length_error(
          "on the GPU, a convolution's images must have sides below 2^28 with their padding");
  return conv;
}

bool is_depthwise(const Conv& conv) { return conv.groups > 1 && conv.channels == 1 && conv.filters == 1; }

// `channels` is the number in one group.
Factor patches(const Operand& x, Index channels, ConvAxis down, ConvAxis across) {
  const Index pixel = x.shape[1], row = x.shape[3] * pixel;
  const auto step = [&](Index rows, Index columns) {
    return Place(rows * row + columns * pixel, rows, columns);
  };
  return {.side = {step(-down.padding, -across.padding),
                   {x.shape[0], x.shape[2] * row},
                   {down.outputs, step(down.stride, 0)},
                   {across.outputs, step(0, across.stride)}},
          .depth = {{},
                    {down.taps, step(down.dilation, 0)},
                    {across.taps, step(0, across.dilation)},
                    {channels, 1}},
          .height = static_cast<uint32_t>(down.inputs),
          .width = static_cast<uint32_t>(across.inputs)};
}

void repeat_for_groups(Product& product, Index groups, Index a_step, Index b_step) {
  product.repeats = groups, product.repeats_across = true;
  product.a_repeats.add_inner(groups, a_step), product.b_repeats.add_inner(groups, b_step);
}

void schedule_correlations(const std::vector<Correlation>& correlations, const Instruction& instruction,
                           Schedule& schedule) {
  const Correlation& first = correlations[0];
  const Operand& out = first.out;
  const Index pixel = out.shape[1], row = out.shape[3] * pixel;
  Product product{.a = make_input(first.in.operand, first.in.prologue, schedule),
                  .b = first.weights,
                  .bias = first.bias,
                  .out = out,
                  .epilogue = instruction.epilogue,
                  .pieces = {},
                  .size = out.size(),
                  .channels = pixel};
  for (const Correlation& c : correlations) {
    const Sweep &down = c.down, &across = c.across;
    const Axis taps{down.first_weight + across.first_weight,
                    {down.taps, down.weight_step},
                    {across.taps, across.weight_step},
                    {c.ins, c.in_step}};
    const Axis pixels{down.first_result * row + across.first_result * pixel,
                      {c.images, out.shape[2] * row},
                      {down.outputs, down.result_step * row},
                      {across.outputs, across.result_step * pixel}};
    product.pieces.push_back(
        {patches(product.a, c.ins, down, across), {Axis::line(c.outs, c.out_step), taps}, pixels});
  }
  repeat_for_groups(product, first.groups, first.ins, first.group_step);
  schedule_product(product, schedule);
}

}  // namespace

void conv2d(const Instruction& instruction, Schedule& schedule) {
  const std::vector<Operand>& o = instruction.operands;
  const Conv conv = checked_conv(instruction, o[1], o[2], o[0]);
  if (o[0].size() == 0) return;
  if (is_depthwise(conv)) return schedule_depthwise(instruction, conv, false, schedule);
  schedule_correlations({forward_correlation(instruction)}, instruction, schedule);
}

void conv2d_input_gradient(const Instruction& instruction, Schedule& schedule) {
  const std::vector<Operand>& o = instruction.operands;
  const Conv conv = checked_conv(instruction, o[0], o[2], o[1]);
  if (o[0].size() == 0) return;
  if (is_depthwise(conv)) return schedule_depthwise(instruction, conv, true, schedule);
  schedule_correlations(gradient_correlations(instruction), instruction, schedule);
}

// dw[kh][kw][c][k] = sum over pixels of x[pixel + (kh, kw)][c] · dy[pixel][k]: the patches, transposed, times
// dy.
void conv2d_weight_gradient(const Instruction& instruction, Schedule& schedule) {
  const Operand &dw = instruction.operands[0], &dy = instruction.operands[2];
  const Conv conv = checked_conv(instruction, instruction.operands[1], dw, dy);
  if (is_depthwise(conv)) return schedule_depthwise_weight_gradient(instruction, conv, schedule);
  const Operand x = make_input(instruction.operands[1], instruction.prologue, schedule);
  const Index filters = dw.shape[0];
  Factor a = patches(x, conv.channels, conv.down, conv.across);
  std::swap(a.side, a.depth);
  const Factor b{Axis::line(conv.filters, 1), Axis::line(a.depth.count, filters)};
  Product product{x, dy, {}, dw, {}, {{a, b, Axis::line(a.side.count, filters)}}, dw.size(), filters};
  repeat_for_groups(product, conv.groups, conv.channels, conv.filters);
  schedule_product(product, schedule);
}

}  // namespace mlcore::cuda
