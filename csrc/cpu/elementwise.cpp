// Formulas over operands of any strides and types, with broadcasting.
#include "cpu/formula.h"
#include "cpu/kernels.h"
#include "cpu/walk.h"

namespace mlcore::cpu {
namespace {

constexpr Index kChunk = 1024;  // values converted or gathered at a time

// Presents an input as contiguous values of type T, in the order in which the output lies in memory.
template <class T>
class Reader {
 public:
  Reader(const Operand& operand, const Operand& out, Schedule& schedule)
      : operand_(operand), chunk_(schedule.local<T>(kChunk)) {
    for (Index dim : memory_order(out)) walk_.add_inner(out.shape[dim], broadcast_stride(operand, out, dim));
    // Beside an output of one value nothing counts as a scalar, so an update always writes to its real state.
    is_scalar_ = walk_.is_flat() && walk_.inner().step == 0;
    has_type_ = operand.dtype == (std::is_same_v<T, float> ? DType::float32 : DType::int64);
  }

  bool needs_chunks() const {
    return !is_scalar_ && !(has_type_ && walk_.is_flat() && walk_.inner().step == 1);
  }

  SpanOf<T> read(const Frame& frame, Range positions) const {
    if (!is_scalar_ && !needs_chunks()) return {frame.at<T>(operand_) + positions.begin, kLanes};
    T* const chunk = frame.at(chunk_);
    with_type(operand_.dtype, [&]<class Stored>(Stored) {
      const Stored* const data = frame.at<Stored>(operand_);
      if (is_scalar_) return void(std::fill_n(chunk, kLanes, convert<T>(*data)));
      const Index step = walk_.inner().step;
      walk_.for_runs(positions, [&](Index position, Index offset, Index count) {
        T* const to = chunk + (position - positions.begin);
        const Stored* const from = data + offset;
        if (step == 0) {
          std::fill_n(to, count, convert<T>(*from));
        } else if (step == 1) {
          for (Index i = 0; i < count; ++i) to[i] = convert<T>(from[i]);
        } else {
          for (Index i = 0; i < count; ++i) to[i] = convert<T>(from[i * step]);
        }
      });
    });
    return {chunk, is_scalar_ ? 0 : kLanes};
  }

 private:
  Operand operand_;
  Scratch<T> chunk_;
  Walk walk_;
  bool is_scalar_, has_type_;
};

template <class T>
void schedule_loop(const Instruction& instruction, Schedule& schedule, LoopOf<T>* loop, double cycles) {
  const Operand& out = instruction.operands[0];
  const Index size = out.size();
  const bool to_mask = out.dtype == DType::boolean;
  const Scratch<T> results = schedule.local<T>(kChunk);
  std::vector<Reader<T>> readers;
  Index chunk = to_mask ? kChunk : size;
  for (size_t i = 1; i < instruction.operands.size(); ++i)
    if (readers.emplace_back(instruction.operands[i], out, schedule).needs_chunks())
      chunk = kChunk, cycles += 4;

  schedule.add(schedule.split_finely(cycles * size / kLanes, ceil_div(size, kLanes)),
               [=](const Frame& frame, Part part) {
                 const Range own = part.of(size, kLanes);
                 for (Index begin = own.begin; begin < own.end; begin += chunk) {
                   const Range positions{begin, std::min(begin + chunk, own.end)};
                   SpanOf<T> spans[kMostOperands];
                   spans[0] = {to_mask ? frame.at(results) : frame.at<T>(out) + begin, kLanes};
                   for (size_t i = 0; i < readers.size(); ++i)
                     spans[i + 1] = readers[i].read(frame, positions);
                   run_flat(loop, spans, readers.size() + 1, positions.size());
                   if (to_mask)
                     std::transform(spans[0].data, spans[0].data + positions.size(),
                                    frame.at<uint8_t>(out) + begin, convert<uint8_t, T>);
                 }
               });
}

}  // namespace

// out (dense), inputs...  Parameter: compute in int64.
void elementwise(const Instruction& instruction, Schedule& schedule) {
  const Formula& formula = find_formula(instruction.kernel);
  if (!instruction.parameters.empty() && instruction.parameters[0])
    return schedule_loop(instruction, schedule, formula.integer_loop, 2 * kLanes);
  schedule_loop(instruction, schedule, formula.loop, formula.cycles);
}

}  // namespace mlcore::cpu
