#include <pybind11/stl.h>
#include <pybind11/stl/filesystem.h>

#include "convert.hpp"
#include "neurocensus/source.hpp"

namespace neurocensus::bindings {
namespace {

using py::literals::operator""_a;

py::tuple as_tuple(Sample sample) {
  return py::make_tuple(to_array(std::move(sample.values)), to_array(std::move(sample.genes)),
                        to_array(std::move(sample.offsets)));
}

/// A source whose operations are methods of a Python object, named and shaped as on `Source`.
class PythonSource final : public CountSource {
 public:
  PythonSource(py::object backend, std::int64_t num_cells, std::int64_t num_genes)
      : backend_(std::move(backend)), num_cells_(num_cells), num_genes_(num_genes) {}

  [[nodiscard]] std::int64_t num_cells() const override { return num_cells_; }
  [[nodiscard]] std::int64_t num_genes() const override { return num_genes_; }
  [[nodiscard]] bool is_remote() const override { return true; }

  [[nodiscard]] std::vector<float> depths(const std::vector<float>& weights,
                                          const Execution& /*execution*/) const override {
    const py::gil_scoped_acquire acquire;
    return cast_to_vector<float>(backend_.attr("depths")(to_array(weights)));
  }

  [[nodiscard]] Sample fetch(const std::vector<std::int64_t>& cells,
                             const Execution& /*execution*/) const override {
    const py::gil_scoped_acquire acquire;
    const py::tuple parts = backend_.attr("fetch")(to_array(cells));
    return {num_genes_, cast_to_vector<std::int64_t>(parts[2]),
            cast_to_vector<std::int32_t>(parts[1]), cast_to_vector<float>(parts[0])};
  }

  void tally(const std::vector<Move>& moves, std::vector<GeneSums>& sums,
             const Execution& /*execution*/) const override {
    const py::gil_scoped_acquire acquire;
    const auto changes = backend_.attr("tally")(to_array(moves), sums.size()).cast<Array<double>>();
    for (std::size_t k = 0; k < sums.size(); ++k) {
      sums[k].resize(2 * num_genes_);
      std::transform(sums[k].begin(), sums[k].end(), changes.data(k), sums[k].begin(),
                     std::plus<>());
    }
  }

  [[nodiscard]] Assignment assign(const Model& model, const Cells& cells, bool with_misfits,
                                  const Execution& /*execution*/) const override {
    const py::gil_scoped_acquire acquire;
    const py::dict columns = backend_.attr("assign")(model, to_array(cells.depths),
                                                     to_array(cells.batches), with_misfits);
    Assignment result;
    result.labels = cast_to_vector<std::int32_t>(columns["labels"]);
    result.runners_up = cast_to_vector<std::int32_t>(columns["runners_up"]);
    result.probabilities = cast_to_vector<float>(columns["probabilities"]);
    result.margins = cast_to_vector<float>(columns["margins"]);
    result.misfits = cast_to_vector<float>(columns["misfits"]);
    return result;
  }

 private:
  py::object backend_;
  std::int64_t num_cells_;
  std::int64_t num_genes_;
};

FileArray file_array(const std::filesystem::path& path, const py::dtype& dtype,
                     std::int64_t chunk_length, const Array<std::int64_t>& chunk_starts) {
  return {path, borrow(py::array(dtype, 0)).type, chunk_length, to_vector(chunk_starts)};
}

py::array_t<double> tally(const CountSource& source, const Array<Move>& moves,
                          std::int32_t num_groups, const Execution& execution) {
  const auto list = to_vector(moves);
  std::vector<GeneSums> sums(num_groups);
  without_gil([&] { source.tally(list, sums, execution); });
  py::array_t<double> table({static_cast<std::int64_t>(num_groups), 2 * source.num_genes()});
  for (std::int32_t k = 0; k < num_groups; ++k) {
    std::copy(sums[k].begin(), sums[k].end(), table.mutable_data() + k * table.shape(1));
  }
  return table;
}

}  // namespace

py::dict to_python(Assignment cells) {
  return py::dict("labels"_a = to_array(std::move(cells.labels)),
                  "runners_up"_a = to_array(std::move(cells.runners_up)),
                  "probabilities"_a = to_array(std::move(cells.probabilities)),
                  "margins"_a = to_array(std::move(cells.margins)),
                  "misfits"_a = to_array(std::move(cells.misfits)));
}

void bind_source(py::module_& module) {
  PYBIND11_NUMPY_DTYPE(Move, cell, from, to, depth);
  module.def("move_dtype", [] { return py::dtype::of<Move>(); });
  py::class_<FileArray>(module, "FileArray")
      .def(py::init(&file_array), "path"_a, "dtype"_a, "chunk_length"_a, "chunk_starts"_a);
  py::class_<CountSource>(module, "Source")
      .def_static(
          "memory",
          [](const Counts& counts, std::int64_t first_cell) {
            return without_gil(
                [&] { return memory_source(counts.view, first_cell, interruptible()); });
          },
          "counts"_a, "first_cell"_a = 0, py::keep_alive<0, 1>())
      .def_static(
          "file",
          [](std::int64_t num_genes, const Array<std::int64_t>& offsets, const FileArray& values,
             const FileArray& indices) {
            return file_source({num_genes, to_vector(offsets), values, indices});
          },
          "num_genes"_a, "offsets"_a, "values"_a, "indices"_a)
      .def_static(
          "remote",
          [](py::object backend, std::int64_t num_cells, std::int64_t num_genes) {
            return std::unique_ptr<CountSource>(
                std::make_unique<PythonSource>(std::move(backend), num_cells, num_genes));
          },
          "backend"_a, "num_cells"_a, "num_genes"_a)
      .def_property_readonly("is_remote", &CountSource::is_remote)
      .def_property_readonly("num_cells", &CountSource::num_cells)
      .def_property_readonly("num_genes", &CountSource::num_genes)
      .def(
          "depths",
          [](const CountSource& source, const Array<float>& weights, const Execution& execution) {
            return to_array(
                without_gil([&] { return source.depths(to_vector(weights), execution); }));
          },
          "weights"_a, "execution"_a)
      .def(
          "fetch",
          [](const CountSource& source, const Array<std::int64_t>& cells,
             const Execution& execution) {
            return as_tuple(without_gil([&] { return source.fetch(to_vector(cells), execution); }));
          },
          "cells"_a, "execution"_a)
      .def("tally", &tally, "moves"_a, "num_groups"_a, "execution"_a)
      .def(
          "assign",
          [](const CountSource& source, const Model& model, const Array<float>& depths,
             const Array<std::int32_t>& batches, bool with_misfits, const Execution& execution) {
            const Cells cells{to_vector(depths), to_vector(batches)};
            return to_python(
                without_gil([&] { return source.assign(model, cells, with_misfits, execution); }));
          },
          "model"_a, "depths"_a, "batches"_a, "with_misfits"_a, "execution"_a);
}

}  // namespace neurocensus::bindings
