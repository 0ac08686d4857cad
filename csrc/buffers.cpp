#include "buffers.h"

#include <pybind11/stl.h>

#include "bindings.h"
#include "devices.h"
#include "python_calls.h"

namespace py = pybind11;

namespace mlcore {

Index write_clock = 0;
bool poisons_memory = false;

Buffer new_buffer(Pool& pool, Index bytes, bool is_guest) {
  Buffer buffer{std::make_shared<Storage>(pool, bytes)};
  buffer.storage->is_guest = is_guest;
  if (poisons_memory) pool.backend.poison(buffer.data(), bytes);
  return buffer;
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

Index mark_shared(const py::list& items) {
  static Index mark = 0;
  mark += 2;
  for (py::handle item : items)
    if (const Buffer* buffer = as_buffer(item))
      buffer->storage->visit = buffer->storage->visit >= mark - 1 ? mark : mark - 1;
  return mark;
}

void raise_fault(const Fault& fault) {
  if (fault.kind == Fault::none) return;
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

namespace {

bool any_shared(const py::list& items) {
  static Index search = 0;
  --search;  // apart from the marks
  for (py::handle item : items)
    if (const Buffer* buffer = as_buffer(item))
      if (std::exchange(buffer->storage->visit, search) == search) return true;
  return false;
}

// Without a device it is a guest, which waits on the host.
Buffer from_array(const py::array& array, const std::optional<std::string>& device) {
  Pool& pool = device ? pool_named(*device) : host_pool();
  Buffer buffer = new_buffer(pool, contiguous_bytes(array), !device);
  const void* const data = array.data();
  const Waiting waiting(pool.is_host());
  pool.backend.upload(buffer.data(), data, buffer.bytes());
  return buffer;
}

void read(const Buffer& buffer, void* to, Index bytes) {
  require(bytes <= buffer.bytes(), "the buffer is smaller than what is read from it");
  const Storage& storage = *buffer.storage;
  Fault fault;
  {
    const Waiting waiting(storage.pool->is_host());
    if (storage.report) fault = storage.report->wait();
    if (storage.report && !storage.version && bytes == sizeof(float)) {
      std::memcpy(to, &storage.report->value, bytes);  // without waiting for the rest of the run
    } else {
      storage.pool->backend.copy(to, buffer.data(), bytes);
    }
  }
  raise_fault(fault);
}

}  // namespace

void bind_buffers(py::module_& module) {
  py::class_<Buffer>(module, "Buffer", py::is_final())
      .def_static("from_array", &from_array)
      .def("read_into", [](const Buffer& buffer,
                           py::array array) { read(buffer, array.mutable_data(), contiguous_bytes(array)); })
      .def("read_float",
           [](const Buffer& buffer) {
             float value;
             read(buffer, &value, sizeof value);
             return value;
           })
      .def("shifted",
           [](const Buffer& buffer, Index bytes) {
             require(bytes >= 0 && bytes <= buffer.bytes(), "the offset is outside the buffer");
             return Buffer{buffer.storage, buffer.offset + bytes};
           })
      .def("move_to",
           [](const Buffer& buffer, const std::string& device) {
             buffer.storage->move_to(pool_named(device));
             buffer.storage->is_guest = false;
           })
      .def("copy_to",
           [](const Buffer& buffer, const std::string& device) {
             Buffer copy = new_buffer(*buffer.storage->pool, buffer.bytes());
             copy.storage->pool->backend.copy(copy.data(), buffer.data(), buffer.bytes());
             copy.storage->move_to(pool_named(device));
             return copy;
           })
      .def_property_readonly("device", [](const Buffer& buffer) { return buffer.storage->pool->device; })
      .def_property(
          "is_guest", [](const Buffer& buffer) { return buffer.storage->is_guest; },
          [](const Buffer& buffer, bool value) { buffer.storage->is_guest = value; })
      .def_property(
          "is_stand_in", [](const Buffer& buffer) { return buffer.storage->is_stand_in; },
          [](const Buffer& buffer, bool value) { buffer.storage->is_stand_in = value; })
      .def_property_readonly("version", [](const Buffer& buffer) { return buffer.storage->version; });
  module.def("write_clock", [] { return write_clock; });
  module.def("any_shared", &any_shared);
  module.def("set_poison", [](bool on) { return std::exchange(poisons_memory, on); });
}

}  // namespace mlcore
