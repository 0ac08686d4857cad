#include <string_view>

#include "cpu/kernels.h"

namespace mlcore::cpu {
namespace {

constexpr std::pair<std::string_view, Kernel*> kKernels[] = {
    {"matmul", matmul},
    {"conv2d", conv2d},
    {"conv2d_input_gradient", conv2d_input_gradient},
    {"conv2d_weight_gradient", conv2d_weight_gradient},
    {"pool", pool},
    {"pool_gradient", pool_gradient},
    {"dropout_mask", dropout_mask},
    {"normal_noise", normal_noise},
    {"warp", warp},
    {"stages", stages},
    {"sum", sum},
    {"extreme", extreme},
    {"assemble", assemble},
    {"gather", gather},
    {"scatter_add", scatter_add},
    {"softmax", softmax},
    {"cross_entropy", cross_entropy},
    {"check_finite", check_finite},
};

void schedule_instruction(const Instruction& instruction, Schedule& schedule) {
  for (const auto& [name, kernel] : kKernels)
    if (name == instruction.kernel) return kernel(instruction, schedule);
  elementwise(instruction, schedule);  // any other name is a formula's
}

}  // namespace

extern "C" __attribute__((visibility("default")))
const KernelTable mlcore_kernels = {schedule_instruction, multiply_adds};

}  // namespace mlcore::cpu
