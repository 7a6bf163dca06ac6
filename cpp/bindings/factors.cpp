#include "neurocensus/factors.hpp"

#include "convert.hpp"

namespace neurocensus::bindings {

void bind_factors(py::module_& module) {
  using py::literals::operator""_a;
  py::class_<FactorOptions>(module, "FactorOptions")
      .def(py::init<>())
      .def_readwrite("num_factors", &FactorOptions::num_factors)
      .def_readwrite("dispersion", &FactorOptions::dispersion)
      .def_readwrite("penalty", &FactorOptions::penalty)
      .def_readwrite("max_iterations", &FactorOptions::max_iterations)
      .def_readwrite("tolerance", &FactorOptions::tolerance)
      .def_readwrite("seed", &FactorOptions::seed);
  py::class_<FactorSample> sample(module, "FactorSample");
  sample.def(py::init<>())
      .def_readwrite("max_cells", &FactorSample::max_cells)
      .def_readwrite("max_counts", &FactorSample::max_counts);
  def_array(sample, "totals", &FactorSample::totals);
  def_array(sample, "genes", &FactorSample::genes);
  py::class_<LatentFactors>(module, "LatentFactors")
      .def(py::init([](const CellBlock& cells, const FactorOptions& options,
                       const Execution& execution) {
             return without_gil([&] { return fit_factors(cells, options, execution); });
           }),
           "cells"_a, "options"_a, "execution"_a)
      .def_readonly("converged", &LatentFactors::converged)
      .def("genes", [](const LatentFactors& fit) { return to_array(fit.genes); })
      .def("objective", [](const LatentFactors& fit) { return to_array(fit.objective); })
      .def("factors",
           [](const LatentFactors& fit) {
             const int count = fit.model.options.num_factors;
             return to_array(fit.factors,
                             {static_cast<py::ssize_t>(fit.factors.size()) / count, count});
           })
      .def("weights",
           [](const LatentFactors& fit) {
             return to_array(fit.model.weights,
                             {fit.model.num_genes, fit.model.options.num_factors});
           })
      .def("intercepts", [](const LatentFactors& fit) {
        return to_array(fit.model.intercepts, {fit.model.num_genes, fit.model.num_groups});
      });
  module.def(
      "latent_factors",
      [](const CountSource& source, const Array<std::int32_t>& groups, const Design& design,
         const FactorOptions& options, const FactorSample& part, const Execution& execution) {
        return without_gil([&] {
          return latent_factors(source, to_vector(groups), design, options, part, execution);
        });
      },
      "source"_a, "groups"_a, "design"_a, "options"_a, "sample"_a, "execution"_a);
  module.def(
      "rank_correlations",
      [](const CellBlock& cells, const Array<double>& values, const Execution& execution) {
        return to_array(
            without_gil([&] { return rank_correlations(cells, to_vector(values), execution); }));
      },
      "cells"_a, "values"_a, "execution"_a);
}

}  // namespace neurocensus::bindings
