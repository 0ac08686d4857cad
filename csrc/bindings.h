// The parts of the Python module.
#pragma once

#include <pybind11/pybind11.h>

namespace mlcore {

using Binder = void(pybind11::module_&);

Binder bind_buffers, bind_devices, bind_dlpack, bind_plans, bind_recorder;

}  // namespace mlcore
