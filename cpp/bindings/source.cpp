#include <pybind11/stl.h>
#include <pybind11/stl/filesystem.h>

#include "convert.hpp"
#include "counts/dataset.hpp"

namespace neurocensus::bindings {
namespace {

using py::literals::operator""_a;

py::tuple as_tuple(SparseRows sample) {
  return py::make_tuple(to_array(std::move(sample.values)), to_array(std::move(sample.genes)),
                        to_array(std::move(sample.offsets)));
}

py::dict as_dict(Arrays arrays) {
  py::dict result;
  for (auto& [name, values] : arrays) {
    result[name.c_str()] =
        std::visit([](auto& typed) -> py::array { return to_array(std::move(typed)); }, values);
  }
  return result;
}

template <std::size_t Index = 0>
Values as_values(const py::array& array) {
  using T = typename std::variant_alternative_t<Index, Values>::value_type;
  if (array.dtype().equal(py::dtype::of<T>())) return cast_to_vector<T>(array);
  if constexpr (Index + 1 < std::variant_size_v<Values>) return as_values<Index + 1>(array);
  throw py::type_error("A pass takes signed integers and floats, of 32 or 64 bits.");
}

Arrays as_arrays(const py::dict& arrays) {
  Arrays result;
  for (const auto& [name, array] : arrays) {
    result[name.cast<std::string>()] = as_values(array.cast<py::array>());
  }
  return result;
}

/// The sums that are not zero, as CSR with a row for each group, and each group's number of sums.
py::tuple as_tuple(const GroupSums& sums) {
  std::vector<double> values;
  std::vector<std::int32_t> places;
  std::vector<std::int64_t> offsets{0};
  std::vector<std::int64_t> widths;
  for (const auto& group : sums) {
    for (std::size_t i = 0; i < group.size(); ++i) {
      if (group[i] == 0) continue;
      values.push_back(group[i]);
      places.push_back(static_cast<std::int32_t>(i));
    }
    offsets.push_back(static_cast<std::int64_t>(values.size()));
    widths.push_back(static_cast<std::int64_t>(group.size()));
  }
  return py::make_tuple(to_array(std::move(values)), to_array(std::move(places)),
                        to_array(std::move(offsets)), to_array(std::move(widths)));
}

void add_tuple(GroupSums& sums, const py::tuple& terms) {
  const auto values = cast_to_vector<double>(terms[0]);
  const auto places = cast_to_vector<std::int32_t>(terms[1]);
  const auto offsets = cast_to_vector<std::int64_t>(terms[2]);
  const auto widths = cast_to_vector<std::size_t>(terms[3]);
  sums.resize(std::max(sums.size(), widths.size()));
  for (std::size_t k = 0; k < widths.size(); ++k) {
    sums[k].resize(std::max(sums[k].size(), widths[k]));
    for (auto i = offsets[k]; i < offsets[k + 1]; ++i) sums[k].at(places[i]) += values[i];
  }
}

/// A source whose operations are methods of a Python object, named and shaped as on `Source`.
class PythonSource final : public CountSource {
 public:
  PythonSource(py::object backend, std::int64_t num_cells, std::int64_t num_genes)
      : backend_(std::move(backend)), num_cells_(num_cells), num_genes_(num_genes) {}

  [[nodiscard]] std::int64_t num_cells() const override { return num_cells_; }
  [[nodiscard]] std::int64_t num_genes() const override { return num_genes_; }
  [[nodiscard]] bool is_remote() const override { return true; }

  [[nodiscard]] SparseRows fetch(const std::vector<std::int64_t>& cells,
                                 const Execution& /*execution*/) const override {
    if (cells.empty()) return {num_genes_, {0}, {}, {}};
    const py::gil_scoped_acquire acquire;
    const py::tuple parts = backend_.attr("fetch")(to_array(cells));
    return {num_genes_, cast_to_vector<std::int64_t>(parts[2]),
            cast_to_vector<std::int32_t>(parts[1]), cast_to_vector<float>(parts[0])};
  }

  Arrays run(const Pass& pass, const CellList& cells, const Arrays& inputs, GroupSums& sums,
             const Execution& execution) const override {
    if (cells.empty()) return CountSource::run(pass, cells, inputs, sums, execution);
    const py::gil_scoped_acquire acquire;
    const py::tuple result =
        backend_.attr("run")(pass.name(), as_dict(pass.tables()), to_array(cells), as_dict(inputs));
    add_tuple(sums, result[1]);
    return as_arrays(result[0]);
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

py::tuple run(const CountSource& source, const Pass& pass, const Array<std::int64_t>& cells,
              const py::dict& inputs, const Execution& execution) {
  const Arrays arrays = as_arrays(inputs);
  GroupSums sums;
  Arrays outputs =
      without_gil([&] { return source.run(pass, to_vector(cells), arrays, sums, execution); });
  return py::make_tuple(as_dict(std::move(outputs)), as_tuple(sums));
}

std::unique_ptr<Pass> make_pass(const std::string& name, const py::dict& tables) {
  return std::make_unique<Pass>(name, as_arrays(tables));
}

}  // namespace

void bind_source(py::module_& module) {
  py::class_<Design>(module, "Design")
      .def(py::init([](const Array<std::uint8_t>& gene_mask, const Array<std::uint8_t>& cell_mask,
                       const Array<std::int32_t>& batches) {
             return Design{to_vector(gene_mask), to_vector(cell_mask), to_vector(batches)};
           }),
           "gene_mask"_a, "cell_mask"_a, "batches"_a);
  module.def(
      "draw",
      [](const Array<std::int32_t>& groups, std::int64_t count, std::int64_t per_group,
         std::uint64_t seed) {
        return to_array(draw_groups(to_vector(groups), count, per_group, seed));
      },
      "groups"_a, "count"_a, "per_group"_a, "seed"_a);
  py::class_<Pass>(module, "Pass")
      .def(py::init(&make_pass), "name"_a, "tables"_a)
      .def(py::pickle(
          [](const Pass& pass) -> py::tuple {
            return py::make_tuple(pass.name(), as_dict(pass.tables()));
          },
          [](const py::tuple& state) {
            return make_pass(state[0].cast<std::string>(), state[1]);
          }));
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
      .def(
          "fetch_genes",
          [](const CountSource& source, const Array<std::int64_t>& cells,
             const Array<std::int32_t>& genes, const Execution& execution) {
            return as_tuple(without_gil([&] {
              return fetch_genes(source, to_vector(cells), to_vector(genes), Runner(execution));
            }));
          },
          "cells"_a, "genes"_a, "execution"_a)
      .def("run", &run, "work"_a, "cells"_a, "inputs"_a, "execution"_a);
}

}  // namespace neurocensus::bindings
