// Types and layouts of operands, as all back ends see them.
#pragma once

#include <numeric>
#include <type_traits>

#include "plan.h"
#include "portable.h"

namespace mlcore {

// The dimensions of `operand`, from the outermost in memory to the innermost.
inline Indices memory_order(const Operand& operand) {
  Indices order(operand.rank());
  std::iota(order.begin(), order.end(), 0);
  for (size_t i = 1; i < order.size(); ++i)
    for (size_t j = i; j > 0 && operand.strides[order[j]] > operand.strides[order[j - 1]]; --j)
      std::swap(order[j], order[j - 1]);
  return order;
}

// The stride of `operand` along a dimension of the result that it is broadcast to.
inline Index broadcast_stride(const Operand& operand, const Operand& result, Index dim) {
  const Index own = dim - (result.rank() - operand.rank());
  return own < 0 || operand.shape[own] == 1 ? 0 : operand.strides[own];
}

// Calls visit(piece, its place in the output) for an "assemble". The operands are out, pieces..., and the
// parameters each piece's offset and strides within `out`. Later pieces overwrite earlier ones.
template <class Visit>
void for_pieces(const Instruction& instruction, Visit visit) {
  auto parameter = instruction.parameters.begin();
  for (size_t i = 1; i < instruction.operands.size(); ++i) {
    const Operand& piece = instruction.operands[i];
    Operand place = instruction.operands[0];
    place.offset += *parameter++ * item_size(place.dtype);
    place.shape = piece.shape;
    place.strides.assign(parameter, parameter + piece.rank());
    parameter += piece.rank();
    if (place.size()) visit(piece, place);
  }
}

// Calls body with a value of the C++ type that holds `type`.
template <class Body>
MLCORE_PORTABLE void with_type(DType type, Body body) {
  if (type == DType::int64) return body(int64_t{});
  if (type == DType::boolean) return body(uint8_t{});
  body(float{});
}

template <class To, class From>
MLCORE_PORTABLE To convert(From value) {
  if constexpr (std::is_same_v<To, int64_t> && std::is_same_v<From, float>)
    if (!(value > -0x1p63f && value < 0x1p63f)) return INT64_MIN;  // as x86 does; C++ leaves it undefined
  return std::is_same_v<To, uint8_t> ? static_cast<To>(value != 0) : static_cast<To>(value);
}

}  // namespace mlcore
