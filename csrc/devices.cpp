#include "devices.h"

#include <dlfcn.h>
#include <pybind11/stl.h>

#include "cpu/backend.h"
#include "bindings.h"
#include "python_calls.h"

namespace py = pybind11;

namespace mlcore {
namespace {

// Never destroyed: tensors may outlive static destructors.
Pool *gpu_pool = nullptr, *chosen_default = nullptr;
thread_local Pool* thread_default = nullptr;  // comes before the process's

// Which device is wanted, and why it may be missing, is for device.py to say.
py::object devices_module() { return py::module_::import("mlcore.device"); }

void open_gpu(const std::string& device, const std::string& path) {
  if (gpu_pool) return;
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);  // stays open: plans point into it
  void* open = library ? dlsym(library, "mlcore_open_gpu") : nullptr;
  if (!open) throw std::runtime_error(dlerror());
  Gpu* const opened = reinterpret_cast<OpenGpu*>(open)();
  gpu_pool = new Pool(*opened, device);
}

}  // namespace

Pool& host_pool() {
  static Pool* pool = new Pool(cpu::backend(), "cpu");
  return *pool;
}

Pool& default_pool() {
  if (thread_default) return *thread_default;
  if (!chosen_default) chosen_default = &pool_named(py::str(devices_module().attr("first_default")()));
  return *chosen_default;
}

Pool& pool_named(const std::string& device) {
  if (device == "cpu") return host_pool();
  require(gpu_pool && gpu_pool->device == device, "that device isn't open");
  return *gpu_pool;
}

Gpu& gpu() {
  require(gpu_pool, "no GPU is open");
  return static_cast<Gpu&>(gpu_pool->backend);
}

void release_idle_memory() {
  for (Pool* pool : {&host_pool(), gpu_pool})
    if (pool) pool->release_idle();
}

void bind_devices(py::module_& module) {
  module.def("open_gpu", &open_gpu);
  module.def("default_device", [] { return default_pool().device; });
  module.def("set_default_device", [](const std::string& device) { chosen_default = &pool_named(device); });
  module.def("set_thread_device", [](const std::optional<std::string>& device) {
    const Pool* const earlier = std::exchange(thread_default, device ? &pool_named(*device) : nullptr);
    return earlier ? std::optional(earlier->device) : std::nullopt;
  });
  module.def("peak_gflops", [] { return default_pool().backend.peak_gflops(); });
  module.def("gpu_facts", [] {
    const GpuFacts facts = gpu().facts();
    return py::make_tuple(facts.name, facts.capability, facts.multiprocessors, facts.free_bytes,
                          facts.has_tensor_cores);
  });
  module.def("synchronise", [] {
    const Waiting waiting(!gpu_pool);
    if (gpu_pool) static_cast<Gpu&>(gpu_pool->backend).synchronise();
  });
  module.def("release_idle_memory", &release_idle_memory);
  module.def("assume_multiprocessors", [](int count) { return gpu().assume_multiprocessors(count); });
}

}  // namespace mlcore
