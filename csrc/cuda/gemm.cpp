// Matrix products.
#include "cuda/kernels.h"
#include "cuda/product.h"

namespace mlcore::cuda {

void matmul(const Instruction& instruction, Schedule& schedule) {
  const std::vector<Operand>& operands = instruction.operands;
  const Operand &a = operands[1], &b = operands[2];
  const int last = a.rank() - 1, flipped = instruction.parameters[0];
  const auto line = [](const Operand& x, int dim) { return Axis::line(x.shape[dim], x.strides[dim]); };
  const Index m = a.shape[last - 1], n = b.shape[last - flipped];
  Product product{.a = a,
                  .b = b,
                  .bias = operands.size() > 3 ? operands[3] : Operand{},
                  .out = operands[0],
                  .epilogue = instruction.epilogue,
                  .pieces = {{{line(a, last - 1), line(a, last)},
                              {line(b, last - flipped), line(b, last - 1 + flipped)},
                              Axis::line(m, n)}},
                  .size = m * n,
                  .channels = n};
  for (int dim = 0; dim < last - 1; ++dim) {
    product.a_repeats.add_inner(a.shape[dim], a.strides[dim]),
        product.b_repeats.add_inner(a.shape[dim], b.strides[dim]);
    product.repeats *= a.shape[dim], product.size *= a.shape[dim];
  }
  schedule_product(product, schedule);
}

}  // namespace mlcore::cuda
