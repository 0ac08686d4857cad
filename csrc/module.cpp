// The Python face of the native code.
#include <pybind11/stl.h>

#include "bindings.h"
#include "cpu/backend.h"
#include "cpu/team.h"

PYBIND11_MODULE(_native, module) {
  using namespace mlcore;
  for (Binder* bind : {bind_buffers, bind_devices, bind_dlpack, bind_plans, bind_recorder}) bind(module);
  module.def("instruction_sets", &cpu::instruction_sets);
  module.def("load_kernels", &cpu::load_kernels);
  module.def("has_openmp", &cpu::has_openmp);
  module.def("thread_count", &cpu::thread_count);
  module.def("set_thread_count", &cpu::set_thread_count);
  module.def("set_cpu_quota", &cpu::set_cpu_quota);
  module.def("allow_winograd", &cpu::allow_winograd);
}
