// Convolution and its input gradient, as products of patches with packed weights on the tile core.
#include "cpu/conv.h"

#include <numeric>

#include "cpu/epilogue.h"
#include "cpu/kernels.h"
#include "cpu/matrix.h"
#include "cpu/tile.h"
#include "cpu/tune.h"

namespace mlcore::cpu {
namespace {

constexpr Index kMostDepth = 1024;  // of the weights that one pass over a band uses; they stay in L2

// One axis of a correlation, and where it finds its weights and puts its results.
struct Sweep {
  ConvAxis axis;
  Index first_weight, weight_step;  // offsets of the taps
  Index first_result, result_step;  // positions of the outputs
};

// out[pixel][o] = sum over taps and i of in[pixel + tap][i] · w[tap][i][o], within each group.
struct Correlation {
  Operand out, in, weights, bias;
  Index images, groups, ins, outs;      // channels in one group
  Index in_step, out_step, group_step;  // of the weights
  Sweep down, across;
};

class DirectCorrelation {
 public:
  DirectCorrelation(const Correlation& c, const Epilogue& epilogue, Schedule& schedule)
      : c_(c),
        epilogue_(epilogue),
        patches_(c.down.axis, c.across.axis, c.groups * c.ins),
        width_(c.across.axis.outputs),
        rows_(c.images * c.down.axis.outputs),
        taps_(c.down.axis.taps * c.across.axis.taps),
        depth_(taps_ * c.ins) {
    // Where a kernel row's taps lie end to end in the image, they make one segment.
    const Index joined =
        c.groups == 1 && c.across.axis.dilation == 1 ? std::max<Index>(1, c.across.axis.taps) : 1;
    length_ = joined * c.ins;
    for (Index i = 0; i < c.down.axis.taps; ++i)
      for (Index j = 0; j < c.across.axis.taps; j += joined) segments_.push_back(patches_.tap(i, j));

    const auto cost = [&](Index rows, Index outs) {
      return c.groups * (multiply_cycles(rows * width_, outs, depth_) +
                         4.0 * (depth_ * outs + rows * width_ * c.ins) / kLanes);
    };
    grid_ = Grid::cheapest(schedule.split(cost(rows_, c.outs), rows_ * ceil_div(c.outs, kLanes)), rows_,
                           c.outs, cost);
    // A band's results stay in L1 for the epilogue, unless large weights need more pixels to pay for their
    // loading.
    const Index pixels = depth_ * c.outs > tune("CW", 64 << 10)
                             ? tune("CP", 192)
                             : std::max<Index>(48, tune("CL", 4096) / (c.groups * c.outs));
    band_ = std::min(rows_, ceil_div(pixels, width_));
    staged_ = schedule.local(patches_.floats(band_));
    in_pixels_ = schedule.local<Index>(band_ * width_);
    out_pixels_ = schedule.local<Index>(band_ * width_);
    packed_ = schedule.local(c.groups * depth_ * round_up(ceil_div(c.outs, grid_.column_parts), kLanes));
  }

  Index parts() const { return grid_.parts(); }

  void run(const Frame& frame, Part part) const {
    const Range rows = grid_.row_part(part).of(rows_), outs = grid_.column_part(part).of(c_.outs, kLanes);
    if (outs.size() == 0) return;
    const Panels panels(outs.size());
    for_bands(rows, band_, [&](Range band) {
      const float* const patches =
          depth_ ? patches_.stage(frame.at(c_.in), band, frame.at(staged_)) : nullptr;
      place_pixels(frame, band);
      float* packed = frame.at(packed_);
      for (Index group = 0; group < c_.groups; ++group) {
        for (Index i = 0; i < panels.count; ++i) {
          const Range span{outs.begin + panels[i].begin, outs.begin + panels[i].end};
          if (band.begin == rows.begin) pack_weights(frame, group, span, packed);
          multiply_panel(frame, patches, band.size() * width_, group, span, packed);
          packed += depth_ * round_up(span.size(), kLanes);
        }
        finish(frame, band, group * c_.outs + outs.begin, outs.size());
      }
    });
  }

 private:
  void place_pixels(const Frame& frame, Range band) const {
    Index *in = frame.at(in_pixels_), *out = frame.at(out_pixels_);
    const Index height = c_.down.axis.outputs, channels = c_.groups * c_.outs, width = width_;
    const Index in_step = patches_.pixel_step(), out_step = c_.across.result_step * channels;
    for (Index row = band.begin; row < band.end; ++row, in += width, out += width) {
      const Index out_row =
          row / height * c_.out.shape[2] + c_.down.first_result + row % height * c_.down.result_step;
      const Index in_start = patches_.row(band, row),
                  out_start = (out_row * c_.out.shape[3] + c_.across.first_result) * channels;
      for (Index j = 0; j < width; ++j) in[j] = in_start + j * in_step, out[j] = out_start + j * out_step;
    }
  }

  // packed[tap][in][out]
  void pack_weights(const Frame& frame, Index group, Range outs, float* packed) const {
    const Index width = round_up(outs.size(), kLanes);
    const float* const first = frame.at(c_.weights) + group * c_.group_step + outs.begin * c_.out_step;
    for (Index i = 0; i < c_.down.axis.taps; ++i)
      for (Index j = 0; j < c_.across.axis.taps; ++j, packed += c_.ins * width) {
        const Index tap = c_.down.first_weight + i * c_.down.weight_step + c_.across.first_weight +
                          j * c_.across.weight_step;
        pack_matrix({first + tap, c_.in_step, c_.out_step}, c_.ins, outs.size(), packed, width);
      }
  }

  void multiply_panel(const Frame& frame, const float* patches, Index pixels, Index group, Range outs,
                      const float* packed) const {
    const Index channel = group * c_.outs + outs.begin, count = segments_.size(),
                width = round_up(outs.size(), kLanes);
    const Index most = std::max<Index>(1, kMostDepth / std::max<Index>(1, length_));
    for (Index first = 0; first == 0 || first < count; first += most)
      multiply({.a = patches ? patches + group * c_.ins : nullptr,
                .a_rows = frame.at(in_pixels_),
                .a_segments = segments_.data() + first,
                .a_step = 1,
                .segments = std::min(most, count - first),
                .length = length_,
                .b = packed + first * length_ * width,
                .b_step = width,
                .c = frame.at(c_.out) + channel,
                .c_rows = frame.at(out_pixels_),
                .columns = outs.size(),
                .bias = c_.bias && first == 0 ? frame.at(c_.bias) + channel : nullptr,
                .accumulate = first > 0},
               pixels);
  }

  void finish(const Frame& frame, Range band, Index channel, Index channels) const {
    const Index step = c_.across.result_step * c_.groups * c_.outs;
    const bool is_one_run = c_.down.result_step == 1 && c_.across.result_step == 1;
    const Index pixels = band.size() * width_, run = is_one_run ? pixels : width_;
    for (Index pixel = 0; pixel < pixels; pixel += run) {
      const Index position = frame.at(out_pixels_)[pixel] + channel;
      epilogue_.apply(frame, {frame.at(c_.out) + position, step, position, step, run, channels});
    }
  }

  Correlation c_;
  Epilogue epilogue_;
  Patches patches_;
  Index width_, rows_, taps_, depth_, length_, band_;
  Indices segments_;
  Grid grid_;
  Scratch<float> staged_, packed_;
  Scratch<Index> in_pixels_, out_pixels_;
};

void schedule_correlation(const Instruction& instruction, const Correlation& c, Schedule& schedule) {
  if (c.out.size() == 0 || c.down.axis.outputs <= 0 || c.across.axis.outputs <= 0) return;
  schedule.next_instruction();
  const DirectCorrelation direct(c, Epilogue(instruction, schedule), schedule);
  schedule.add(direct.parts(), [=](const Frame& frame, Part part) { direct.run(frame, part); });
}

// The inputs at phase, phase + stride, ... are reached by evenly spaced taps alone, so their gradient is a
// dense correlation of dy with those taps, last tap first.
Sweep phase_sweep(ConvAxis axis, Index phase, Index weight_step) {
  const Index common = std::gcd(axis.stride, axis.dilation), spacing = axis.stride / common;
  Index last = axis.taps - 1;
  while (last >= 0 && (phase + axis.padding - last * axis.dilation) % axis.stride != 0) --last;
  const ConvAxis over_dy{.inputs = axis.outputs,
                         .outputs = ceil_div(axis.inputs - phase, axis.stride),
                         .taps = last < 0 ? 0 : last / spacing + 1,
                         .stride = 1,
                         .padding = (last * axis.dilation - phase - axis.padding) / axis.stride,
                         .dilation = axis.dilation / common};
  return {over_dy, last * weight_step, -spacing * weight_step, phase, axis.stride};
}

}  // namespace

// y, x, w (filters, channels, kh, kw) with any strides, bias (optional)
void conv2d(const Instruction& instruction, Schedule& schedule) {
  const std::vector<Operand>& operands = instruction.operands;
  const Operand &y = operands[0], &x = operands[1], &w = operands[2];
  const Conv conv(instruction.parameters, x, w, y);
  schedule_correlation(instruction,
                       {.out = y,
                        .in = x,
                        .weights = w,
                        .bias = operands.size() > 3 ? operands[3] : Operand{},
                        .images = conv.images,
                        .groups = conv.groups,
                        .ins = conv.channels,
                        .outs = conv.filters,
                        .in_step = w.strides[1],
                        .out_step = w.strides[0],
                        .group_step = conv.filters * w.strides[0],
                        .down = {conv.down, 0, w.strides[2], 0, 1},
                        .across = {conv.across, 0, w.strides[3], 0, 1}},
                       schedule);
}

// dx, dy, w
void conv2d_input_gradient(const Instruction& instruction, Schedule& schedule) {
  const Operand &dx = instruction.operands[0], &dy = instruction.operands[1], &w = instruction.operands[2];
  const Conv conv(instruction.parameters, dx, w, dy);
  for (Index i = 0; i < std::min(conv.down.stride, conv.down.inputs); ++i)
    for (Index j = 0; j < std::min(conv.across.stride, conv.across.inputs); ++j)
      schedule_correlation(instruction,
                           {.out = dx,
                            .in = dy,
                            .weights = w,
                            .bias = {},
                            .images = conv.images,
                            .groups = conv.groups,
                            .ins = conv.filters,
                            .outs = conv.channels,
                            .in_step = w.strides[0],
                            .out_step = w.strides[1],
                            .group_step = conv.filters * w.strides[0],
                            .down = phase_sweep(conv.down, i, w.strides[2]),
                            .across = phase_sweep(conv.across, j, w.strides[3])},
                           schedule);
}

}  // namespace mlcore::cpu
