#include <pybind11/functional.h>
#include <pybind11/native_enum.h>
#include <pybind11/stl.h>

#include "convert.hpp"
#include "runtime/runner.hpp"

namespace neurocensus::bindings {
namespace {

using ProgressCallback = std::function<void(const std::string&, std::int64_t, std::int64_t)>;

Execution make_execution(int num_threads, InstructionSet set,
                         const std::optional<ProgressCallback>& progress) {
  Execution execution{num_threads, set, {}, interruptible().cancelled};
  if (progress) {
    execution.progress = [report = *progress](const Progress& p) {
      report(p.stage, p.done, p.total);
    };
  }
  return execution;
}

template <class T, class... Others>
ArrayView borrow_as(const py::array& array) {
  if (array.dtype().equal(py::dtype::of<T>())) {
    return {static_cast<const T*>(array.data()), array.size()};
  }
  if constexpr (sizeof...(Others) > 0) return borrow_as<Others...>(array);
  throw std::invalid_argument("Counts must be integers or floating-point numbers.");
}

Counts dense(const py::array& values) {
  const bool by_cell = (values.flags() & py::array::c_style) != 0;
  const Layout layout = by_cell ? Layout::dense_by_cell : Layout::dense_by_gene;
  return {{values.shape(0), values.shape(1), layout, borrow(values), {}, {}}, {values}};
}

Counts sparse(std::int64_t num_cells, std::int64_t num_genes, bool by_cell, const py::array& values,
              const py::array& indices, const py::array& offsets) {
  return {{num_cells, num_genes, by_cell ? Layout::csr : Layout::csc, borrow(values),
           borrow(indices), borrow(offsets)},
          {values, indices, offsets}};
}

/// The core throws `std::invalid_argument` for bad input, and for nothing else.
void as_input_error(std::exception_ptr error) {
  try {
    if (error) std::rethrow_exception(std::move(error));
  } catch (const std::invalid_argument& bad) {
    py::set_error(py::module_::import("neurocensus.errors").attr("InputError"), bad.what());
  }
}

}  // namespace

Execution interruptible() {
  Execution execution;
  execution.cancelled = [] {
    const py::gil_scoped_acquire acquire;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    return false;
  };
  return execution;
}

ArrayView borrow(const py::array& array) {
  if ((array.flags() & (py::array::c_style | py::array::f_style)) == 0) {
    throw std::invalid_argument("Arrays of counts must be contiguous.");
  }
  return borrow_as<float, double, std::int8_t, std::uint8_t, std::int16_t, std::uint16_t,
                   std::int32_t, std::uint32_t, std::int64_t, std::uint64_t>(array);
}

void bind_runtime(py::module_& module) {
  using py::literals::operator""_a;
  py::register_local_exception_translator(&as_input_error);
  py::native_enum<InstructionSet>(module, "InstructionSet", "enum.Enum")
      .value("best", InstructionSet::best)
      .value("baseline", InstructionSet::baseline)
      .value("avx2", InstructionSet::avx2)
      .value("avx512", InstructionSet::avx512)
      .finalize();
  module.def("supported_instruction_sets", &supported_instruction_sets);
  py::class_<Execution>(module, "Execution")
      .def(py::init(&make_execution), "num_threads"_a, "instruction_set"_a, "progress"_a)
      .def_property_readonly("num_threads",
                             [](const Execution& e) { return Runner(e).num_threads(); });
  py::class_<Counts>(module, "Counts")
      .def_static("dense", &dense, "values"_a)
      .def_static("sparse", &sparse, "num_cells"_a, "num_genes"_a, "by_cell"_a, "values"_a,
                  "indices"_a, "offsets"_a);
}

}  // namespace neurocensus::bindings
