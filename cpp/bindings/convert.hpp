#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <memory>
#include <utility>
#include <vector>

#include "neurocensus/counts.hpp"
#include "neurocensus/execution.hpp"

namespace neurocensus::bindings {

namespace py = pybind11;

/// A C-ordered NumPy argument, converted to `T` if need be.
template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;

/// `_core.Counts`: a view, and the arrays that keep it valid.
struct Counts {
  CountsView view;
  std::vector<py::array> owners;
};

/// Views a contiguous array of numbers.
ArrayView borrow(const py::array& array);

/// An execution that Ctrl-C interrupts.
Execution interruptible();

/// Hands a vector to NumPy without copying it. An empty `shape` means one dimension.
template <class T>
py::array_t<T> to_array(std::vector<T> values, std::vector<py::ssize_t> shape = {}) {
  if (shape.empty()) shape = {static_cast<py::ssize_t>(values.size())};
  auto owned = std::make_unique<std::vector<T>>(std::move(values));
  const py::capsule owner(owned.get(), [](void* p) { delete static_cast<std::vector<T>*>(p); });
  return py::array_t<T>(shape, owned.release()->data(), owner);
}

/// The numbers of an enum's values.
template <class Enum>
py::array_t<std::int8_t> to_codes(const std::vector<Enum>& values) {
  std::vector<std::int8_t> codes;
  codes.reserve(values.size());
  for (const Enum value : values) codes.push_back(static_cast<std::int8_t>(value));
  return to_array(std::move(codes));
}

template <class T>
std::vector<T> to_vector(const Array<T>& array) {
  return {array.data(), array.data() + array.size()};
}

template <class T>
std::vector<T> cast_to_vector(const py::object& object) {
  return to_vector(object.cast<Array<T>>());
}

/// Binds a vector member as an array, which is copied each way.
template <class Owner, class T>
void def_array(py::class_<Owner>& owner, const char* name, std::vector<T> Owner::* member) {
  owner.def_property(
      name, [member](const Owner& self) { return to_array(self.*member); },
      [member](Owner& self, const Array<T>& values) { self.*member = to_vector(values); });
}

/// Calls `work` with the GIL released.
template <class Work>
auto without_gil(const Work& work) {
  const py::gil_scoped_release release;
  return work();
}

}  // namespace neurocensus::bindings
