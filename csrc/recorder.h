#pragma once

#include <pybind11/pybind11.h>

namespace mlcore {

void bind_recorder(pybind11::module_& module);

}  // namespace mlcore
