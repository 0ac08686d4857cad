// The Python face of the native code: buffers, plans and the CPU's settings.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <cstring>

#include "cpu/backend.h"
#include "cpu/team.h"
#include "memory.h"
#include "python_calls.h"
#include "recorder.h"

namespace py = pybind11;

namespace mlcore {
namespace {

Index write_clock = 0;
bool poison_memory = false;

// Never destroyed: tensors may outlive static destructors.
Pool& pool() {
  static Pool* pool = new Pool(cpu::backend());
  return *pool;
}

Buffer new_buffer(Index bytes) {
  Buffer buffer{std::make_shared<Storage>(pool(), bytes)};
  if (poison_memory) pool().backend.poison(buffer.data(), bytes);
  return buffer;
}

void require(bool condition, const char* message) {
  if (!condition) throw py::value_error(message);
}

// py::cast would look the class up on every call, and a step binds dozens of buffers.
const Buffer* as_buffer(py::handle item) {
  static const py::detail::type_info* info = py::detail::get_type_info(typeid(Buffer));
  if (Py_TYPE(item.ptr()) != info->type) return nullptr;
  py::detail::type_caster_generic caster(info);
  caster.load(item, false);
  return static_cast<const Buffer*>(caster.value);
}

Index contiguous_bytes(const py::array& array) {
  require(array.flags() & py::array::c_style, "the array must be C-contiguous");
  return array.nbytes();
}

[[noreturn]] void raise(const Fault& fault) {
  const std::string value = std::to_string(fault.value), limit = std::to_string(fault.limit);
  if (fault.kind == Fault::label)
    throw py::index_error("label " + value + " is out of range: with " + limit +
                          " classes, labels run from 0 to " + std::to_string(fault.limit - 1));
  if (fault.kind == Fault::index)
    throw py::index_error("index " + value + " is out of range for a dimension of size " + limit);
  py::set_error(PyExc_FloatingPointError,
                "the loss or its gradient is not finite, so the step changed nothing. Look for NaN or "
                "infinity in the data, or lower the learning rate");
  throw py::error_already_set();
}

// Slots are numbered: the inputs, the outputs, and last the arena.
class Plan {
 public:
  Plan(std::vector<Instruction> instructions, Indices input_bytes, Indices output_bytes, Index arena_bytes,
       Indices written)
      : instructions_(std::move(instructions)),
        input_bytes_(std::move(input_bytes)),
        output_bytes_(std::move(output_bytes)),
        arena_bytes_(arena_bytes),
        written_(std::move(written)) {}

  py::list run(const py::list& inputs) { return execute(inputs, nullptr); }

  std::vector<double> time(const py::list& inputs) {
    std::vector<double> seconds(instructions_.size());
    execute(inputs, seconds.data());
    return seconds;
  }

 private:
  py::list execute(const py::list& inputs, double* seconds) {
    const size_t input_count = input_bytes_.size(), output_count = output_bytes_.size();
    require(inputs.size() == input_count, "the plan was made for another number of inputs");
    if (!executable_ || !executable_->is_current()) executable_ = pool().backend.prepare(instructions_);
    const std::shared_ptr<const Executable> executable = executable_;

    // The slots' addresses, then room for those inputs that are Python numbers.
    const size_t slot_count = input_count + output_count + 1;
    std::vector<char*> slots(slot_count + input_count);
    for (size_t i = 0; i < input_count; ++i)
      if (input_bytes_[i] > 0)
        slots[i] = address(PyList_GET_ITEM(inputs.ptr(), i), input_bytes_[i], &slots[slot_count + i]);
    py::list outputs(output_count);
    for (size_t i = 0; i < output_count; ++i) {
      Buffer buffer = new_buffer(output_bytes_[i]);
      slots[input_count + i] = buffer.data();
      PyList_SET_ITEM(outputs.ptr(), i, py::cast(std::move(buffer)).release().ptr());
    }
    for (Index slot : written_) require(as_buffer(inputs[slot]), "only a tensor can be written to");

    const Index bytes = arena_bytes_ + executable->scratch_bytes();
    const Block arena = pool().take_arena(bytes);
    if (poison_memory) pool().backend.poison(arena.data, bytes);
    slots[slot_count - 1] = arena.data;
    PyThreadState* thread = executable->is_brief() ? nullptr : PyEval_SaveThread();
    const Fault fault = executable->run(slots.data(), arena.data + arena_bytes_, seconds);
    if (thread) call_or_sleep([&] { return PyEval_RestoreThread(thread), true; });
    pool().give_back_arena(arena);

    if (fault.kind != Fault::none) raise(fault);
    if (!written_.empty()) ++write_clock;
    for (Index slot : written_) as_buffer(inputs[slot])->storage->version = write_clock;
    return outputs;
  }

  // Where an input's bytes are. A number is first stored in the eight bytes at `cell`.
  static char* address(py::handle input, Index bytes, void* cell) {
    char* data = static_cast<char*>(cell);
    Index available;
    if (const Buffer* buffer = as_buffer(input)) {
      data = buffer->data();
      available = buffer->bytes();
    } else if (PyFloat_Check(input.ptr())) {
      const float value = static_cast<float>(PyFloat_AS_DOUBLE(input.ptr()));
      std::memcpy(cell, &value, available = sizeof value);
    } else if (PyLong_Check(input.ptr())) {
      const Index value = input.cast<Index>();
      std::memcpy(cell, &value, available = sizeof value);
    } else {
      require(py::isinstance<py::array>(input), "an input must be a buffer, an array or a number");
      const auto array = py::reinterpret_borrow<py::array>(input);
      data = static_cast<char*>(const_cast<void*>(array.data()));
      available = contiguous_bytes(array);
    }
    require(available >= bytes, "an input is smaller than the plan needs");
    return data;
  }

  std::vector<Instruction> instructions_;
  Indices input_bytes_, output_bytes_;
  Index arena_bytes_;
  Indices written_;
  std::shared_ptr<const Executable> executable_;
};

bool any_shared(const py::list& items) {
  static Index search = 0;
  ++search;
  for (py::handle item : items)
    if (const Buffer* buffer = as_buffer(item))
      if (std::exchange(buffer->storage->visit, search) == search) return true;
  return false;
}

template <class T>
T read_item(const Buffer& buffer) {
  T value;
  require(buffer.bytes() >= Index{sizeof value}, "the buffer is empty");
  pool().backend.copy(&value, buffer.data(), sizeof value);
  return value;
}

void bind_buffer(py::module_& module) {
  py::class_<Buffer>(module, "Buffer", py::is_final())
      .def_static("from_array",
                  [](const py::array& array) {
                    Buffer buffer = new_buffer(contiguous_bytes(array));
                    pool().backend.copy(buffer.data(), array.data(), buffer.bytes());
                    return buffer;
                  })
      .def("read_into",
           [](const Buffer& buffer, py::array array) {
             require(contiguous_bytes(array) <= buffer.bytes(), "the array is larger than the buffer");
             pool().backend.copy(array.mutable_data(), buffer.data(), array.nbytes());
           })
      .def("read_float", &read_item<float>)
      .def("shifted",
           [](const Buffer& buffer, Index bytes) {
             require(bytes >= 0 && bytes <= buffer.bytes(), "the offset is outside the buffer");
             return Buffer{buffer.storage, buffer.offset + bytes};
           })
      .def_property(
          "is_stand_in", [](const Buffer& buffer) { return buffer.storage->is_stand_in; },
          [](const Buffer& buffer, bool value) { buffer.storage->is_stand_in = value; })
      .def_property_readonly("version", [](const Buffer& buffer) { return buffer.storage->version; });
  module.def("write_clock", [] { return write_clock; });
  module.def("any_shared", &any_shared);
  module.def("set_poison", [](bool on) { return std::exchange(poison_memory, on); });
}

void bind_plan(py::module_& module) {
  py::class_<Operand>(module, "Operand")
      .def(py::init<>())
      .def(py::init([](int slot, Index offset, int dtype, Indices shape, Indices strides) {
        return Operand{slot, offset, static_cast<DType>(dtype), std::move(shape), std::move(strides)};
      }));
  py::class_<Instruction>(module, "Instruction")
      .def(py::init<std::string, std::vector<Operand>, Indices, std::vector<Instruction>,
                    std::vector<Instruction>>());
  py::class_<Plan>(module, "Plan")
      .def(py::init<std::vector<Instruction>, Indices, Indices, Index, Indices>())
      .def("run", &Plan::run)
      .def("time", &Plan::time);
}

void bind_cpu(py::module_& module) {
  module.def("instruction_sets", &cpu::instruction_sets);
  module.def("load_kernels", &cpu::load_kernels);
  module.def("has_openmp", &cpu::has_openmp);
  module.def("thread_count", &cpu::thread_count);
  module.def("set_thread_count", &cpu::set_thread_count);
  module.def("set_cpu_quota", &cpu::set_cpu_quota);
  module.def("allow_winograd", &cpu::allow_winograd);
  module.def("peak_gflops", &cpu::peak_gflops);
}

}  // namespace
}  // namespace mlcore

PYBIND11_MODULE(_native, module) {
  mlcore::bind_buffer(module);
  mlcore::bind_plan(module);
  mlcore::bind_cpu(module);
  mlcore::bind_recorder(module);
}
