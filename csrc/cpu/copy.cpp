// Copies between layouts and types: also concatenation, padding and the gradient of a slice.
#include "cpu/kernels.h"
#include "cpu/matrix.h"
#include "cpu/walk.h"

namespace mlcore::cpu {
namespace {

struct CopyAxis {
  Index count, from_step, to_step;
};

// The axes in the destination's order, merged where both sides allow. There are at least two.
std::vector<CopyAxis> merged_axes(const Operand& from, const Operand& to) {
  std::vector<CopyAxis> axes(2, {1, 0, 1});
  for (Index dim : memory_order(to)) {
    const CopyAxis axis{to.shape[dim], from.strides[dim], to.strides[dim]};
    if (axis.count == 1) continue;
    CopyAxis& last = axes.back();
    if (last.from_step == axis.count * axis.from_step && last.to_step == axis.count * axis.to_step) {
      last = {last.count * axis.count, axis.from_step, axis.to_step};
    } else {
      axes.push_back(axis);
    }
  }
  return axes;
}

template <class From, class To>
void copy_block(const From* from, To* to, CopyAxis rows, CopyAxis columns) {
  if constexpr (std::is_same_v<From, float> && std::is_same_v<To, float>)
    if (columns.to_step == 1 && columns.from_step != 0)
      return copy_matrix({from, rows.from_step, columns.from_step}, rows.count, columns.count, to,
                         rows.to_step);
  for (Index row = 0; row < rows.count; ++row, from += rows.from_step, to += rows.to_step) {
    if (columns.to_step == 1 && columns.from_step == 0) {
      std::fill_n(to, columns.count, convert<To>(*from));
    } else {
      for (Index i = 0; i < columns.count; ++i)
        to[i * columns.to_step] = convert<To>(from[i * columns.from_step]);
    }
  }
}

// A copy is a stack of matrices. Their columns are the destination's innermost axis and their rows, where
// that differs, the source's: then both sides move in whole cache lines.
void schedule_copy(const Operand& from, const Operand& to, Schedule& schedule) {
  std::vector<CopyAxis> axes = merged_axes(from, to);
  const CopyAxis columns = axes.back();
  axes.pop_back();
  auto row_axis = std::find_if(axes.begin(), axes.end(), [](CopyAxis axis) { return axis.from_step == 1; });
  const bool transposes = columns.from_step > 1 && row_axis != axes.end();
  if (!transposes) row_axis = axes.end() - 1;
  const CopyAxis rows = *row_axis;
  axes.erase(row_axis);
  Walk from_stack, to_stack;
  for (CopyAxis axis : axes)
    from_stack.add_inner(axis.count, axis.from_step), to_stack.add_inner(axis.count, axis.to_step);

  constexpr Index kBlock = 4096;
  const Index width = std::min(columns.count, transposes ? 64 : kBlock),
              height = round_up(kBlock / width, transposes ? kLanes : 1);
  const Index across = ceil_div(columns.count, width), down = ceil_div(rows.count, height);
  const Index blocks = to.size() / (rows.count * columns.count) * down * across;
  const Index parts = schedule.split_finely(to.size() * (transposes ? 6.0 : 2.0) / kLanes, blocks);
  schedule.add(parts, [=](const Frame& frame, Part part) {
    const Range own = part.of(blocks);
    for (Index block = own.begin; block < own.end; ++block) {
      const Index matrix = block / (down * across), row = block / across % down * height,
                  column = block % across * width;
      const Index source = from_stack.offset(matrix) + row * rows.from_step + column * columns.from_step;
      const Index target = to_stack.offset(matrix) + row * rows.to_step + column * columns.to_step;
      const CopyAxis block_rows{std::min(height, rows.count - row), rows.from_step, rows.to_step};
      const CopyAxis block_columns{std::min(width, columns.count - column), columns.from_step,
                                   columns.to_step};
      with_type(from.dtype, [&]<class From>(From) {
        with_type(to.dtype, [&]<class To>(To) {
          copy_block(frame.at<From>(from) + source, frame.at<To>(to) + target, block_rows, block_columns);
        });
      });
    }
  });
}

}  // namespace

void assemble(const Instruction& instruction, Schedule& schedule) {
  for_pieces(instruction,
             [&](const Operand& piece, const Operand& place) { schedule_copy(piece, place, schedule); });
}

}  // namespace mlcore::cpu
