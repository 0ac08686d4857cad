// Running a plan: finding its device, and binding its slots.
#include <pybind11/stl.h>

#include <cstring>

#include "bindings.h"
#include "buffers.h"
#include "devices.h"
#include "python_calls.h"

namespace py = pybind11;

namespace mlcore {
namespace {

thread_local Precision precision = Precision::float32;
thread_local bool defers_faults = false;  // to the reading of the output that was checked

// The device of the buffers that have one, or null if all are guests.
Pool* common_pool(const std::vector<const Buffer*>& buffers) {
  Pool* pool = nullptr;
  for (const Buffer* buffer : buffers) {
    if (!buffer || buffer->storage->is_guest) continue;
    if (pool && pool != buffer->storage->pool)
      throw std::runtime_error("the tensors are on different devices, " + pool->device + " and " +
                               buffer->storage->pool->device + ": move them to one with .to(device)");
    pool = buffer->storage->pool;
  }
  return pool;
}

class Arena {
 public:
  Arena(Pool& pool, Index bytes) : pool_(pool), block_(pool.take_arena(bytes)) {
    if (poisons_memory) pool.backend.poison(block_.data, bytes);
  }
  Arena(const Arena&) = delete;
  ~Arena() { pool_.give_back_arena(block_); }
  char* data() const { return block_.data; }

 private:
  Pool& pool_;
  Block block_;
};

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

  py::list run(const py::list& inputs) {
    try {
      return execute(inputs, nullptr);
    } catch (const OutOfMemory&) {  // a back end's own memory doesn't come from the pool. Nothing has run yet
      release_idle_memory();
      return execute(inputs, nullptr);
    }
  }

  std::vector<double> time(const py::list& inputs) {
    std::vector<double> seconds(instructions_.size());
    execute(inputs, seconds.data());
    return seconds;
  }

 private:
  struct Prepared {
    Settings settings;
    std::shared_ptr<Executable> executable;
  };

  py::list execute(const py::list& inputs, double* seconds) {
    const size_t input_count = input_bytes_.size(), output_count = output_bytes_.size();
    require(inputs.size() == input_count, "the plan was made for another number of inputs");
    std::vector<const Buffer*> buffers(input_count);
    for (size_t i = 0; i < input_count; ++i) buffers[i] = as_buffer(PyList_GET_ITEM(inputs.ptr(), i));
    Pool* const chosen = common_pool(buffers);
    Pool& pool = chosen ? *chosen : default_pool();
    for (Index slot : written_) {
      require(buffers[slot], "only a tensor can be written to");
      buffers[slot]->storage->move_to(pool);
    }
    const std::shared_ptr<Executable> executable = prepared(pool, inputs, buffers);

    // The slots' addresses, then room for those inputs that are Python numbers.
    const size_t slot_count = input_count + output_count + 1;
    std::vector<char*> slots(slot_count + input_count);
    Indices host_bytes(pool.is_host() ? 0 : input_count);
    for (size_t i = 0; i < input_count; ++i) {
      if (input_bytes_[i] == 0) continue;
      if (const Buffer* buffer = buffers[i]) {
        require(buffer->bytes() >= input_bytes_[i], "an input is smaller than the plan needs");
        if (!buffer->storage->pool->is_host()) buffer->storage->move_to(pool);
        slots[i] = buffer->data();
      } else {
        slots[i] = host_address(PyList_GET_ITEM(inputs.ptr(), i), input_bytes_[i], &slots[slot_count + i]);
      }
      if (!pool.is_host() && (!buffers[i] || buffers[i]->storage->pool != &pool)) host_bytes[i] = input_bytes_[i];
    }
    py::list outputs(output_count);
    for (size_t i = 0; i < output_count; ++i) {
      Buffer buffer = new_buffer(pool, output_bytes_[i], !chosen);
      slots[input_count + i] = buffer.data();
      PyList_SET_ITEM(outputs.ptr(), i, py::cast(std::move(buffer)).release().ptr());
    }

    const Arena arena(pool, arena_bytes_ + executable->scratch_bytes());
    slots[slot_count - 1] = arena.data();
    Outcome outcome;
    Storage* checked = nullptr;
    {
      const Waiting waiting(executable->is_brief());
      outcome = executable->run({slots.data(), host_bytes.data(), arena.data() + arena_bytes_}, seconds);
    }
    if (outcome.report && outcome.report->slot >= 0) {
      const size_t output = outcome.report->slot - input_count;
      if (output_bytes_[output] == sizeof(float)) checked = as_buffer(outputs[output])->storage.get();
    }
    if (checked) checked->report = outcome.report;
    if (outcome.report && !(checked && defers_faults)) {
      const Waiting waiting;
      outcome.fault = outcome.report->wait();
    }

    raise_fault(outcome.fault);
    if (!written_.empty()) ++write_clock;
    for (Index slot : written_) buffers[slot]->storage->version = write_clock;
    return outputs;
  }

  std::shared_ptr<Executable> prepared(Pool& pool, const py::list& inputs, const std::vector<const Buffer*>& buffers) {
    const int input_count = input_bytes_.size();
    Settings settings{input_count, input_count + static_cast<int>(output_bytes_.size()) + 1, Precision::float32, false};
    if (!pool.is_host()) {  // the CPU runs everything in order, and in float32
      settings.precision = precision;
      const Index mark = written_.empty() ? 0 : mark_shared(inputs);
      for (Index slot : written_) settings.has_aliases |= buffers[slot]->storage->visit == mark;
    }
    Prepared& last = prepared_[pool.is_host()];
    if (!last.executable || last.settings != settings || !last.executable->is_current())
      last = {settings, pool.backend.prepare(instructions_, settings)};
    return last.executable;
  }

  // Where an array's bytes are. A number is first stored in the eight bytes at `cell`.
  static char* host_address(py::handle input, Index bytes, void* cell) {
    char* data = static_cast<char*>(cell);
    Index available;
    if (PyFloat_Check(input.ptr())) {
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
  Prepared prepared_[2];  // for the GPU and for the CPU
};

}  // namespace

void bind_plans(py::module_& module) {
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
  module.def("set_precision", [](int code) { return static_cast<int>(std::exchange(precision, static_cast<Precision>(code))); });
  module.def("defer_faults", [](bool on) { return std::exchange(defers_faults, on); });
}

}  // namespace mlcore
