// Sums and extremes.
#include "cuda/kernels.h"
#include "cuda/reduce.h"

namespace mlcore::cuda {
namespace {

// Counts and sums of integers are exact, and wrap around as in NumPy and PyTorch.
template <class T>
using IntegerSum = Sum<T, uint64_t, uint64_t>;

// The first position of the largest or smallest value. NaN beats everything.
template <class T>
struct Extreme {
  struct Value {
    T value;
    int position;  // negative before there is one
  };
  const T* x;
  char* out;
  bool smallest, gives_position;

  MLCORE_DEVICE Value identity() const { return {T{}, -1}; }
  MLCORE_DEVICE Value read(uint32_t offset, int position, int) const { return {x[offset], position}; }
  MLCORE_DEVICE Value operator()(Value a, Value b) const {
    if (a.position < 0 || b.position < 0) return a.position < 0 ? b : a;
    const Value first = a.position < b.position ? a : b, later = a.position < b.position ? b : a;
    const bool holds =
        first.value != first.value || (smallest ? later.value >= first.value : later.value <= first.value);
    return holds ? first : later;
  }
  MLCORE_DEVICE void write(uint32_t offset, Value best) const {
    if (gives_position)
      reinterpret_cast<Index*>(out)[offset] = best.position;
    else
      reinterpret_cast<T*>(out)[offset] = best.value;
  }
};

}  // namespace

void sum(const Instruction& instruction, Schedule& schedule) {
  const Operand &out = instruction.operands[0], &x = instruction.operands[1];
  const Indices& p = instruction.parameters;
  with_type(x.dtype, [&]<class T>(T) {
    schedule_reduction(p[0], p[1], p[2], schedule, [=](const Frame& frame) {
      if constexpr (std::is_same_v<T, float>)
        return FloatSum{frame.read(x), frame.write(out)};
      else
        return IntegerSum<T>{frame.read<T>(x), frame.write<uint64_t>(out)};
    });
  });
}

void extreme(const Instruction& instruction, Schedule& schedule) {
  const Operand &out = instruction.operands[0], &x = instruction.operands[1];
  const Indices& p = instruction.parameters;
  with_type(x.dtype, [&]<class T>(T) {
    schedule_reduction(p[0], p[1], p[2], schedule, [=](const Frame& frame) {
      return Extreme<T>{frame.read<T>(x), frame.write<char>(out), p[3] != 0, p[4] != 0};
    });
  });
}

}  // namespace mlcore::cuda
