// Picking rows by index, and its gradient. The table's leading dimensions have one index operand each, all
// of one shape; the rest of the table is a row. Everything is contiguous.
#include <cstring>

#include "cpu/kernels.h"

namespace mlcore::cpu {
namespace {

struct Lookup {
  Scratch<Index> rows;  // the table's row for each position of the indices
  Index count, width;
};

// Checks the indices in a phase of its own, so that a bad one stops the run before anything is touched.
Lookup schedule_lookup(const Instruction& instruction, const Operand& table, Schedule& schedule) {
  const std::vector<Operand> indices(instruction.operands.begin() + 2, instruction.operands.end());
  const bool from_end = instruction.parameters[0];
  const Index count = indices[0].size();
  Lookup lookup{schedule.shared<Index>(count), count, 1};
  for (size_t dim = indices.size(); dim < table.shape.size(); ++dim) lookup.width *= table.shape[dim];

  schedule.add(schedule.split(2.0 * count, 1), [=](const Frame& frame, Part) {
    Index* const rows = frame.at(lookup.rows);
    for (size_t dim = 0; dim < indices.size(); ++dim) {
      const Index *const index = frame.at<Index>(indices[dim]), limit = table.shape[dim];
      for (Index i = 0; i < count; ++i) {
        const Index at = index[i] < 0 && from_end ? index[i] + limit : index[i];
        if (at < 0 || at >= limit) return void(*frame.fault = {Fault::index, index[i], limit});
        rows[i] = dim ? rows[i] * limit + at : at;
      }
    }
  });
  return lookup;
}

}  // namespace

// out, table, indices...  Parameter: negative indices count from the end.
void gather(const Instruction& instruction, Schedule& schedule) {
  const Operand &out = instruction.operands[0], &table = instruction.operands[1];
  const Lookup lookup = schedule_lookup(instruction, table, schedule);
  const Index bytes = lookup.width * item_size(table.dtype);
  if (bytes == 0) return;
  schedule.add(schedule.split(lookup.count * (10 + bytes / 16.0), lookup.count),
               [=](const Frame& frame, Part part) {
                 const Range own = part.of(lookup.count);
                 for (Index i = own.begin; i < own.end; ++i)
                   std::memcpy(frame.at<char>(out) + i * bytes,
                               frame.at<char>(table) + frame.at(lookup.rows)[i] * bytes, bytes);
               });
}

// table, values, indices...  table = zeros, with each row of values added at its index.
// Threads split the table's rows, so each row's sum has a fixed order.
void scatter_add(const Instruction& instruction, Schedule& schedule) {
  const Operand &table = instruction.operands[0], &values = instruction.operands[1];
  const Lookup lookup = schedule_lookup(instruction, table, schedule);
  if (table.size() == 0) return;
  const Index width = lookup.width, table_rows = table.size() / width;
  schedule.add(schedule.split((table.size() + values.size()) / 4.0, table_rows),
               [=](const Frame& frame, Part part) {
                 const Range own = part.of(table_rows);
                 float* const sums = frame.at(table);
                 std::fill(sums + own.begin * width, sums + own.end * width, 0.0f);
                 for (Index i = 0; i < lookup.count; ++i) {
                   const Index row = frame.at(lookup.rows)[i];
                   if (row < own.begin || row >= own.end) continue;
                   const float* const value = frame.at(values) + i * width;
                   for (Index j = 0; j < width; ++j) sums[row * width + j] += value[j];
                 }
               });
}

}  // namespace mlcore::cpu
