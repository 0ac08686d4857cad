// Writing lines on a tape. A step is recorded anew on every call, and in Python that would take a small
// network longer than its arithmetic does. Tensors and tapes stay Python classes; tape.py describes their
// fields.
#include "bindings.h"
#include "python_calls.h"

namespace py = pybind11;

namespace mlcore {
namespace {

py::object checked(PyObject* result) {
  if (!result) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

py::object call(py::handle function, const py::tuple& arguments) {
  return checked(call_or_sleep([&] { return PyObject_Call(function.ptr(), arguments.ptr(), nullptr); }));
}

// One of a class's __slots__.
class Field {
 public:
  Field(py::handle type, const char* name) {
    const py::object descriptor = type.attr(name);
    if (!Py_IS_TYPE(descriptor.ptr(), &PyMemberDescr_Type))
      throw py::type_error(std::string(name) + " is not a slot");
    offset_ = reinterpret_cast<PyMemberDescrObject*>(descriptor.ptr())->d_member->offset;
  }

  py::handle operator()(py::handle object) const {
    if (!place(object)) throw py::attribute_error("the object was never initialised");
    return place(object);
  }
  void initialise(py::handle object, py::handle value) const { place(object) = value.inc_ref().ptr(); }

 private:
  PyObject*& place(py::handle object) const {
    return *reinterpret_cast<PyObject**>(reinterpret_cast<char*>(object.ptr()) + offset_);
  }

  Py_ssize_t offset_;
};

PyObject* truth(bool value) { return value ? Py_True : Py_False; }

void append(py::handle list, py::handle item) {
  if (PyList_Append(list.ptr(), item.ptr()) < 0) throw py::error_already_set();
}

struct Recorder {
  // `names` is the module tape.py.
  py::object names, tensor_type, to_tensor;
  py::object tape_type = names.attr("Tape"), mode = names.attr("mode"), input = names.attr("INPUT");
  py::object constant = names.attr("CONSTANT"), trainable = names.attr("TRAINABLE"),
             computed = names.attr("COMPUTED");
  py::object find_call = names.attr("find_call"), run_eagerly = names.attr("run_eagerly");
  py::object tape_name = checked(PyUnicode_InternFromString("tape"));
  py::object grad_enabled_name = checked(PyUnicode_InternFromString("grad_enabled"));
  Field spec{tensor_type, "_spec"}, data{tensor_type, "_data"}, requires_grad{tensor_type, "_requires_grad"};
  Field tape_of{tensor_type, "_tape"}, slot{tensor_type, "_slot"}, derived{tensor_type, "_derived"};
  Field grad{tensor_type, "_grad"}, origin{tensor_type, "_origin"}, logits{tensor_type, "_logits"};
  Field entries{tape_type, "entries"}, values{tape_type, "values"}, leaves{tape_type, "leaves"},
      placeholders{tape_type, "placeholders"};
  Field call_spec{names.attr("Call"), "spec"}, differentiable{names.attr("Call"), "differentiable"};

  static bool is(py::handle object, py::handle type) {
    return PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(type.ptr()));
  }

  py::handle as_tape(py::handle tape) const {
    if (!is(tape, tape_type)) throw py::type_error("that is not a tape");
    return tape;
  }

  py::object as_tensor(py::handle x) const {
    return is(x, tensor_type) ? py::reinterpret_borrow<py::object>(x) : call(to_tensor, py::make_tuple(x));
  }

  py::object new_tensor(py::handle its_spec, py::handle its_data, py::handle tracked, py::handle tape,
                        py::handle its_slot) const {
    py::object x = checked(PyType_GenericAlloc(reinterpret_cast<PyTypeObject*>(tensor_type.ptr()), 0));
    spec.initialise(x, its_spec), data.initialise(x, its_data), requires_grad.initialise(x, tracked);
    tape_of.initialise(x, tape), slot.initialise(x, its_slot), derived.initialise(x, Py_False);
    for (const Field* field : {&grad, &origin, &logits}) field->initialise(x, Py_None);
    return x;
  }

  py::object append_entry(py::handle tape, py::handle entry) const {
    append(entries(tape), entry);
    return py::int_(PyList_GET_SIZE(entries(tape).ptr()) - 1);
  }

  py::object add(py::handle tape, py::handle entry, py::handle its_spec, bool tracked) const {
    py::object x = new_tensor(its_spec, Py_None, truth(tracked), tape, append_entry(tape, entry));
    append(placeholders(tape), checked(PyWeakref_NewRef(x.ptr(), nullptr)));
    return x;
  }

  py::object input_entry(py::handle its_spec, py::handle role) const {
    return checked(PyTuple_Pack(3, input.ptr(), its_spec.ptr(), role.ptr()));
  }

  py::object bind(py::handle tape, py::handle its_spec, py::handle value) const {
    append(values(tape), value);
    return add(tape, input_entry(its_spec, constant), its_spec, false);
  }

  py::object slot_of(py::handle tape, py::handle x) const {
    if (tape_of(x).is(tape)) return py::reinterpret_borrow<py::object>(slot(x));
    if (PyObject* known = PyDict_GetItemWithError(leaves(tape).ptr(), x.ptr()))
      return py::reinterpret_borrow<py::object>(known);
    if (PyErr_Occurred()) throw py::error_already_set();
    if (!tape_of(x).is_none()) {
      py::set_error(PyExc_RuntimeError, names.attr("stranded_error")());
      throw py::error_already_set();
    }
    const py::handle role = !origin(x).is_none()                ? computed
                            : requires_grad(x).ptr() == Py_True ? trainable
                                                                : constant;
    py::object position = append_entry(tape, input_entry(spec(x), role));
    append(values(tape), data(x));
    if (PyDict_SetItem(leaves(tape).ptr(), x.ptr(), position.ptr()) < 0) throw py::error_already_set();
    return position;
  }

  // The arguments are the op, its attributes and the inputs.
  py::object apply(PyObject* const* arguments, Py_ssize_t count) const {
    const py::object tape = py::getattr(mode, tape_name);
    py::tuple key(count);  // the same, with tensors or their specs for the inputs
    const auto put = [](py::tuple& tuple, Py_ssize_t i, py::handle item) {
      PyTuple_SET_ITEM(tuple.ptr(), i, item.inc_ref().ptr());
    };
    put(key, 0, arguments[0]), put(key, 1, arguments[1]);
    if (tape.is_none()) {
      for (Py_ssize_t i = 2; i < count; ++i) put(key, i, as_tensor(arguments[i]));
      return call(run_eagerly, key);
    }
    py::tuple entry(count);
    bool tracked = false;
    for (Py_ssize_t i = 2; i < count; ++i) {
      const py::object x = as_tensor(arguments[i]);
      put(key, i, spec(x));
      put(entry, i, slot_of(as_tape(tape), x));
      tracked |= requires_grad(x).ptr() == Py_True;
    }
    const py::object found = call(find_call, key);
    tracked = tracked && differentiable(found).ptr() == Py_True &&
              py::getattr(mode, grad_enabled_name).ptr() == Py_True;
    put(entry, 0, found), put(entry, 1, truth(tracked));
    return add(as_tape(tape), entry, call_spec(found), tracked);
  }
};

const Recorder* recorder = nullptr;  // never destroyed: it holds Python objects

using Arguments = PyObject* const*;

// pybind11's dispatch would cost more than these functions do.
template <Py_ssize_t fewest, py::object (*function)(Arguments, Py_ssize_t)>
PyObject* fast_call(PyObject*, Arguments arguments, Py_ssize_t count) {
  try {
    if (!recorder || count < fewest) throw py::type_error("too few arguments, or no recorder yet");
    return function(arguments, count).release().ptr();
  } catch (py::error_already_set& error) {
    error.restore();
  } catch (const py::builtin_exception& error) {
    error.set_error();
  } catch (const std::exception&) {
    PyErr_NoMemory();
  }
  return nullptr;
}

template <Py_ssize_t fewest, py::object (*function)(Arguments, Py_ssize_t)>
PyMethodDef method(const char* name) {
  return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(fast_call<fewest, function>)),
          METH_FASTCALL, nullptr};
}

py::object apply(Arguments a, Py_ssize_t count) { return recorder->apply(a, count); }
py::object bind(Arguments a, Py_ssize_t) { return recorder->bind(recorder->as_tape(a[0]), a[1], a[2]); }
py::object add_entry(Arguments a, Py_ssize_t) {
  return recorder->add(recorder->as_tape(a[0]), a[1], a[2], false);
}
py::object slot_of(Arguments a, Py_ssize_t) {
  return recorder->slot_of(recorder->as_tape(a[0]), recorder->as_tensor(a[1]));
}
py::object new_tensor(Arguments a, Py_ssize_t count) {
  return recorder->new_tensor(a[0], a[1], count > 2 ? a[2] : Py_False, Py_None, py::int_(0));
}

}  // namespace

void bind_recorder(py::module_& module) {
  static PyMethodDef methods[] = {method<2, apply>("apply"),           method<3, bind>("bind"),
                                  method<3, add_entry>("add_entry"),   method<2, slot_of>("slot_of"),
                                  method<2, new_tensor>("new_tensor"), {}};
  if (PyModule_AddFunctions(module.ptr(), methods) < 0) throw py::error_already_set();
  module.def("start_recorder", [](py::object names, py::type tensor_type, py::object to_tensor) {
    recorder = new Recorder{names, tensor_type, to_tensor};
  });
}

}  // namespace mlcore
