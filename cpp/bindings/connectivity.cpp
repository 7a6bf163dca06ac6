#include "neurocensus/connectivity.hpp"

#include <pybind11/stl.h>

#include "convert.hpp"

namespace neurocensus::bindings {
namespace {

py::tuple to_tuple(Network network) {
  return py::make_tuple(network.num_inputs, to_array(std::move(network.offsets)),
                        to_array(std::move(network.inputs)));
}

py::tuple to_tuple(SectionCounts counts) {
  return py::make_tuple(to_array(std::move(counts.truth)), to_array(std::move(counts.estimates)));
}

void bind_networks(py::module_& module) {
  using py::literals::operator""_a;
  py::class_<PoolOptions>(module, "PoolOptions")
      .def(py::init<std::int64_t, std::int64_t, double, std::uint64_t>(), "pool_size"_a,
           "num_starters"_a, "probability"_a, "seed"_a);
  py::class_<ConfigurationOptions>(module, "ConfigurationOptions")
      .def(py::init<std::int64_t, double, double, double, double, std::uint64_t>(),
           "num_starters"_a, "starter_degree"_a, "input_degree"_a, "starter_variability"_a,
           "input_variability"_a, "seed"_a);
  module.def("sample_adjacency", [](const PoolOptions& options, const Execution& execution) {
    return to_tuple(without_gil([&] { return sample_adjacency(options, execution); }));
  });
  module.def("degree_distributions", [](const PoolOptions& options, std::int64_t num_runs,
                                        const Execution& execution) {
    auto degrees = without_gil([&] { return degree_distributions(options, num_runs, execution); });
    return py::make_tuple(to_array(std::move(degrees.starters)),
                          to_array(std::move(degrees.inputs)));
  });
  module.def(
      "sample_configuration", [](const ConfigurationOptions& options, const Execution& execution) {
        return to_tuple(without_gil([&] { return sample_configuration(options, execution); }));
      });
  module.def("configuration_curves", [](const ConfigurationOptions& options, std::int64_t num_runs,
                                        const Execution& execution) {
    return to_array(without_gil([&] { return configuration_curves(options, num_runs, execution); }),
                    {num_runs, options.num_starters});
  });
}

void bind_sectioning(py::module_& module) {
  using py::literals::operator""_a;
  py::class_<SectionPlan>(module, "SectionPlan")
      .def(py::init<double, std::int64_t>(), "thickness"_a, "every"_a);
  py::class_<SectioningOptions>(module, "SectioningOptions")
      .def(py::init<std::vector<SectionPlan>, double, std::int64_t, std::uint64_t>(), "plans"_a,
           "diameter"_a, "num_runs"_a, "seed"_a);
  module.def("section_tissue", [](const std::array<double, 3>& size, double density,
                                  const SectioningOptions& options, const Execution& execution) {
    return to_tuple(
        without_gil([&] { return section_tissue({size, density}, options, execution); }));
  });
  module.def("section_cells", [](const Array<double>& array, const SectioningOptions& options,
                                 const Execution& execution) {
    const std::vector<double> depths = to_vector(array);
    return to_tuple(without_gil([&] { return section_cells(depths, options, execution); }));
  });
}

}  // namespace

void bind_connectivity(py::module_& module) {
  bind_networks(module);
  bind_sectioning(module);
}

}  // namespace neurocensus::bindings
