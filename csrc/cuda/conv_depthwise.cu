// Convolutions with one channel and one filter in each group. As products they would fill one column of a
// tile, so here threads lie along the channels.
#include "correlation.h"
#include "cuda/kernels.h"
#include "cuda/reduce.h"
#include "cuda/staged.h"

namespace mlcore::cuda {
namespace {

struct DepthwiseAxis {
  explicit DepthwiseAxis(const ConvAxis& axis)
      : inputs(axis.inputs),
        outputs(axis.outputs),
        taps(axis.taps),
        stride(std::min(axis.stride, axis.extent())),
        padding(axis.padding),
        dilation(axis.dilation) {}

  // These two are negative if there is none.
  MLCORE_DEVICE int input_of(uint32_t output, uint32_t tap) const {
    const uint32_t input = output * stride.divisor + tap * dilation - padding;
    return input < inputs.divisor ? static_cast<int>(input) : -1;
  }
  MLCORE_DEVICE int output_of(uint32_t input, uint32_t tap) const {
    uint32_t output = input + padding - tap * dilation;
    return static_cast<int>(output) >= 0 && stride.split(output) == 0 && output < outputs.divisor
               ? static_cast<int>(output)
               : -1;
  }

  Divider inputs, outputs, taps, stride;
  uint32_t padding, dilation;
};

// The output or, `backwards`, the input's gradient, as a source for stages.
struct DepthwiseTaps {
  const float *in, *weights;
  DepthwiseAxis down, across;
  int channels, channel_step, row_step, column_step;  // the steps are the weights'
  bool backwards, is_aligned;

  MLCORE_DEVICE bool is_empty() const { return false; }
  MLCORE_DEVICE Quad operator()(uint32_t image, int channel, int lanes, bool has_whole_quads) const {
    const uint32_t column = (backwards ? across.inputs : across.outputs).split(image),
                   row = (backwards ? down.inputs : down.outputs).split(image);
    const uint32_t height = (backwards ? down.outputs : down.inputs).divisor,
                   width = (backwards ? across.outputs : across.inputs).divisor;
    Quad sum{};
    for (uint32_t i = 0; i < down.taps.divisor; ++i) {
      const int y = backwards ? down.output_of(row, i) : down.input_of(row, i);
      for (uint32_t j = 0; y >= 0 && j < across.taps.divisor; ++j) {
        const int x = backwards ? across.output_of(column, j) : across.input_of(column, j);
        if (x < 0) continue;
        const Quad values = load(in + ((image * height + y) * width + x) * channels + channel, lanes,
                                 is_aligned && has_whole_quads);
        const float* const tap = weights + i * row_step + j * column_step + channel * channel_step;
#pragma unroll
        for (int lane = 0; lane < 4; ++lane)
          sum[lane] += values[lane] * *or_zeros(lane < lanes, tap + lane * channel_step);
      }
    }
    return sum;
  }
};

// dw[tap][channel], as a sum over the output's pixels.
struct DepthwiseSum : FloatSum {
  const float* dy;
  DepthwiseAxis down, across;
  Divider channels;

  MLCORE_DEVICE Value read(uint32_t, uint32_t pixel, uint32_t tap) const {
    uint32_t image = pixel;
    const uint32_t channel = channels.split(tap), j = across.taps.split(tap);
    const int column = across.input_of(across.outputs.split(image), j),
              row = down.input_of(down.outputs.split(image), tap);
    const uint32_t input = (image * down.inputs.divisor + row) * across.inputs.divisor + column;
    return *or_zeros(row >= 0 && column >= 0, x + (input * channels.divisor + channel)) *
           dy[pixel * channels.divisor + channel];
  }
};

}  // namespace

void schedule_depthwise(const Instruction& instruction, const Conv& conv, bool backwards,
                        Schedule& schedule) {
  const std::vector<Operand>& operands = instruction.operands;
  const Operand &out = operands[0], in = make_input(operands[1], instruction.prologue, schedule),
                &w = operands[2];
  const int channels = conv.groups;
  const Epilogue epilogue(operands.size() > 3 ? operands[3] : Operand{}, instruction.epilogue, out, channels);
  schedule_staged(epilogue, out.size() / channels, channels, schedule, [=](const Frame& frame) {
    const float* const values = frame.read(in);
    return DepthwiseTaps{values,
                         frame.read(w),
                         DepthwiseAxis(conv.down),
                         DepthwiseAxis(conv.across),
                         channels,
                         static_cast<int>(w.strides[0]),
                         static_cast<int>(w.strides[2]),
                         static_cast<int>(w.strides[3]),
                         backwards,
                         is_aligned(values)};
  });
}

void schedule_depthwise_weight_gradient(const Instruction& instruction, const Conv& conv,
                                        Schedule& schedule) {
  const Operand &dw = instruction.operands[0],
                x = make_input(instruction.operands[1], instruction.prologue, schedule),
                &dy = instruction.operands[2];
  schedule_reduction(1, dy.size() / conv.groups, dw.size(), schedule, [=](const Frame& frame) {
    return DepthwiseSum{{frame.read(x), frame.write(dw)},
                        frame.read(dy),
                        DepthwiseAxis(conv.down),
                        DepthwiseAxis(conv.across),
                        Divider(conv.groups)};
  });
}

}  // namespace mlcore::cuda
