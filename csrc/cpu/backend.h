// The CPU as a back end.
#pragma once

#include "../backend.h"

namespace mlcore::cpu {

Backend& backend();

// The instruction sets that this processor can run, best first.
std::vector<std::string> instruction_sets();
// Makes plans use the kernels in this library from now on.
void load_kernels(const std::string& path);

// Returns the earlier setting.
bool allow_winograd(bool allowed);

}  // namespace mlcore::cpu
