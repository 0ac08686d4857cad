// Copies of GPU memory to and from other libraries, as DLPack capsules. NumPy does this for the host.
#include <pybind11/stl.h>

#include "bindings.h"
#include "buffers.h"
#include "devices.h"
#include "python_calls.h"

namespace py = pybind11;

namespace mlcore {
namespace {

// The layout of DLPack's DLManagedTensor.
struct Managed {
  void* data;
  int32_t device_type, device_number, rank;
  uint8_t type_code, bits;
  uint16_t lanes;
  Index *shape, *strides;  // null strides mean row-major
  uint64_t byte_offset;
  void* context;
  void (*destroy)(Managed*);
};

constexpr int32_t kCuda = 2;

struct Export {
  Managed managed;
  Indices shape, strides;
  Gpu* gpu;
  Index bytes;
};

// The memory isn't the pool's: its new owner may use it on any stream, and free it without the GIL.
py::capsule to_capsule(const Buffer& buffer, Index bytes, Indices shape, Indices strides, uint8_t type_code,
                       uint8_t bits) {
  require(bytes <= buffer.bytes() && shape.size() == strides.size(), "the layout doesn't fit the buffer");
  char* data = gpu().allocate(bytes);
  if (!data) release_idle_memory(), data = gpu().allocate(bytes);
  if (!data) throw OutOfMemory("the GPU", bytes);
  Export* const copy = new Export{{}, std::move(shape), std::move(strides), &gpu(), bytes};
  copy->managed = {data, kCuda, 0, static_cast<int32_t>(copy->shape.size()), type_code, bits, 1,
                   copy->shape.data(), copy->strides.data(), 0, copy, [](Managed* managed) {
                     const std::unique_ptr<Export> owned(static_cast<Export*>(managed->context));
                     owned->gpu->release(static_cast<char*>(managed->data), owned->bytes);
                   }};
  py::capsule capsule(&copy->managed, "dltensor", [](PyObject* capsule) {
    if (!PyCapsule_IsValid(capsule, "dltensor")) return;  // whoever takes it over renames it
    auto* managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule, "dltensor"));
    managed->destroy(managed);
  });
  gpu().copy(data, buffer.data(), bytes);
  return capsule;
}

const Managed& contents(const py::capsule& capsule) {
  require(PyCapsule_IsValid(capsule.ptr(), "dltensor"), "that is not an unused DLPack capsule");
  return *capsule.get_pointer<Managed>();
}

// The shape, the strides or None, the type's code and its bits.
py::tuple describe_capsule(const py::capsule& capsule) {
  const Managed& x = contents(capsule);
  const py::object strides = x.strides ? py::cast(Indices(x.strides, x.strides + x.rank)) : py::none();
  return py::make_tuple(Indices(x.shape, x.shape + x.rank), strides, x.type_code, x.bits * x.lanes);
}

// The capsule stays unused, and so frees its tensor itself.
Buffer from_capsule(const py::capsule& capsule, Index bytes, const std::string& device) {
  const Managed& x = contents(capsule);
  Buffer buffer = new_buffer(pool_named(device), bytes);
  Gpu& source = gpu();
  const Waiting waiting;
  source.synchronise();
  source.copy(buffer.data(), static_cast<char*>(x.data) + x.byte_offset, bytes);
  return buffer;
}

}  // namespace

void bind_dlpack(py::module_& module) {
  module.def("to_capsule", &to_capsule);
  module.def("describe_capsule", &describe_capsule);
  module.def("from_capsule", &from_capsule);
}

}  // namespace mlcore
