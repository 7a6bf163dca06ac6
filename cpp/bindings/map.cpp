#include "neurocensus/embedding.hpp"

#include <pybind11/native_enum.h>
#include <pybind11/stl.h>

#include "convert.hpp"

namespace neurocensus::bindings {
namespace {

using py::literals::operator""_a;

PointsView as_points(const Array<float>& values, bool paired) {
  return {values.data(), values.shape(0), values.shape(1), paired};
}

py::array_t<float> as_pairs(std::vector<float> values) {
  const auto size = static_cast<py::ssize_t>(values.size() / 2);
  return to_array(std::move(values), {size, 2});
}

/// A getter for a vector member as an array that keeps its owner alive.
template <class Owner, class T>
auto array_of(std::vector<T> Owner::* member) {
  return [member](const py::object& self) {
    const std::vector<T>& values = self.cast<const Owner&>().*member;
    return py::array_t<T>(static_cast<py::ssize_t>(values.size()), values.data(), self);
  };
}

void bind_space(py::module_& module) {
  py::native_enum<Metric>(module, "Metric", "enum.Enum")
      .value("negative_binomial", Metric::negative_binomial)
      .value("euclidean", Metric::euclidean)
      .value("log_euclidean", Metric::log_euclidean)
      .finalize();
  py::class_<CellBlock>(module, "CellBlock")
      .def(py::init([](const Counts& counts, const Array<double>& depths,
                       const Array<std::int32_t>& groups) {
             return CellBlock{counts.view, to_vector(depths), to_vector(groups)};
           }),
           "counts"_a, "depths"_a, "groups"_a, py::keep_alive<1, 2>());
  module.def(
      "variable_genes",
      [](const CellBlock& cells, std::int64_t count, const Execution& execution) {
        return to_array(without_gil([&] { return variable_genes(cells, count, execution); }));
      },
      "cells"_a, "count"_a, "execution"_a);
  py::class_<SpaceOptions>(module, "SpaceOptions")
      .def(py::init<>())
      .def_readwrite("metric", &SpaceOptions::metric)
      .def_readwrite("num_components", &SpaceOptions::num_components)
      .def_readwrite("pseudocount", &SpaceOptions::pseudocount)
      .def_readwrite("seed", &SpaceOptions::seed);
  py::class_<CellSpace>(module, "CellSpace")
      .def(py::init([](const CellBlock& sample, const SpaceOptions& options,
                       const Execution& execution) {
             return without_gil([&] { return CellSpace(sample, options, nullptr, execution); });
           }),
           "sample"_a, "options"_a, "execution"_a)
      .def_property_readonly("num_dimensions", &CellSpace::num_dimensions)
      .def_property_readonly("paired", &CellSpace::paired)
      .def(
          "locate",
          [](const CellSpace& space, const CellBlock& cells, const Execution& execution) {
            return to_array(without_gil([&] { return space.locate(cells, execution); }),
                            {cells.counts.num_cells, space.num_dimensions()});
          },
          "cells"_a, "execution"_a);
}

void bind_graph(py::module_& module) {
  py::class_<Neighbours>(module, "Neighbours")
      .def_readonly("num_neighbours", &Neighbours::num_neighbours)
      .def_property_readonly("cells", array_of(&Neighbours::cells))
      .def_property_readonly("distances", array_of(&Neighbours::distances));
  module.def(
      "find_neighbours",
      [](const Array<float>& values, bool paired, int num_neighbours, std::uint64_t seed,
         const Execution& execution, std::int64_t num_candidates) {
        const PointsView points = as_points(values, paired);
        return without_gil([&] {
          return find_neighbours(points, {num_neighbours, num_candidates, seed}, execution);
        });
      },
      "points"_a, "paired"_a, "num_neighbours"_a, "seed"_a, "execution"_a,
      "num_candidates"_a = NeighbourOptions().num_candidates);
  py::class_<Affinities>(module, "Affinities")
      .def(py::init([](const Array<std::int64_t>& offsets, const Array<std::int32_t>& cells,
                       const Array<float>& values) {
             return Affinities{to_vector(offsets), to_vector(cells), to_vector(values)};
           }),
           "offsets"_a, "cells"_a, "values"_a)
      .def_property_readonly("offsets", array_of(&Affinities::offsets))
      .def_property_readonly("cells", array_of(&Affinities::cells))
      .def_property_readonly("values", array_of(&Affinities::values));
  module.def("calibrate", &calibrate, "neighbours"_a, "perplexity"_a, "execution"_a,
             py::call_guard<py::gil_scoped_release>());
}

void bind_layout(py::module_& module) {
  module.def(
      "principal_start",
      [](const Array<float>& values, bool paired, std::uint64_t seed, const Execution& execution) {
        const PointsView points = as_points(values, paired);
        return as_pairs(without_gil([&] { return principal_start(points, seed, execution); }));
      },
      "points"_a, "paired"_a, "seed"_a, "execution"_a);
  py::native_enum<Repulsion>(module, "Repulsion", "enum.Enum")
      .value("auto", Repulsion::automatic)
      .value("exact", Repulsion::exact)
      .value("interpolated", Repulsion::interpolated)
      .finalize();
  py::class_<TsneOptions>(module, "TsneOptions")
      .def(py::init<>())
      .def_readwrite("early_iterations", &TsneOptions::early_iterations)
      .def_readwrite("iterations", &TsneOptions::iterations)
      .def_readwrite("early_exaggeration", &TsneOptions::early_exaggeration)
      .def_readwrite("exaggeration", &TsneOptions::exaggeration)
      .def_readwrite("repulsion", &TsneOptions::repulsion)
      .def_readwrite("seed", &TsneOptions::seed);
  py::class_<Tsne>(module, "Tsne")
      .def(py::init([](const Affinities& affinities, const Array<float>& start,
                       const TsneOptions& options, const Execution& execution) {
             return without_gil(
                 [&] { return Tsne(affinities, to_vector(start), options, execution); });
           }),
           "affinities"_a, "start"_a, "options"_a, "execution"_a)
      .def("run", &Tsne::run, "count"_a, "execution"_a, py::call_guard<py::gil_scoped_release>())
      .def("positions", [](const Tsne& tsne) { return as_pairs(tsne.positions()); })
      .def(
          "objective",
          [](const Tsne& tsne, const Execution& execution) {
            TsneObjective result = without_gil([&] { return tsne.objective(execution); });
            return std::pair(result.divergence, as_pairs(std::move(result.gradient)));
          },
          "execution"_a);
}

void bind_driver(py::module_& module) {
  py::class_<NbtsneOptions> options(module, "NbtsneOptions");
  options.def(py::init<>())
      .def_static("paper", &NbtsneOptions::paper)
      .def_readwrite("guided", &NbtsneOptions::guided)
      .def_readwrite("on_circle", &NbtsneOptions::on_circle)
      .def_readwrite("perplexity", &NbtsneOptions::perplexity)
      .def_readwrite("max_cells", &NbtsneOptions::max_cells)
      .def_readwrite("space", &NbtsneOptions::space)
      .def_readwrite("tsne", &NbtsneOptions::tsne);
  def_array(options, "genes", &NbtsneOptions::genes);
  def_array(options, "selected_genes", &NbtsneOptions::selected_genes);
  def_array(options, "clusters", &NbtsneOptions::clusters);
  def_array(options, "totals", &NbtsneOptions::totals);
  def_array(options, "start", &NbtsneOptions::start);
  module.def(
      "nbtsne",
      [](const CountSource& source, const Design& design, NbtsneOptions settings,
         const std::optional<Array<float>>& points, const Execution& execution) {
        if (points) settings.points = as_points(*points, false);
        CellMap map = without_gil([&] { return nbtsne(source, design, settings, execution); });
        return py::dict("positions"_a = as_pairs(std::move(map.positions)),
                        "divergence"_a = map.divergence, "genes"_a = to_array(map.genes),
                        "num_components"_a = map.num_components, "perplexity"_a = map.perplexity,
                        "num_laid_out"_a = map.num_laid_out, "guided"_a = map.guided,
                        "on_circle"_a = map.on_circle);
      },
      "source"_a, "design"_a, "options"_a, "points"_a, "execution"_a);
}

}  // namespace

void bind_map(py::module_& module) {
  bind_space(module);
  bind_graph(module);
  bind_layout(module);
  bind_driver(module);
}

}  // namespace neurocensus::bindings
