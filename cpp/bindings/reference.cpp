#include "neurocensus/reference.hpp"

#include <pybind11/stl.h>

#include "convert.hpp"

namespace neurocensus::bindings {
namespace {

using py::literals::operator""_a;
using Indices = Array<std::int32_t>;

py::dict to_python(Trial trial) {
  return py::dict("truths"_a = to_array(std::move(trial.truths)),
                  "calls"_a = to_array(std::move(trial.calls)));
}

py::dict run_train(const CountSource& source, const Indices& labels, const Design& design,
                   std::uint64_t seed, const Execution& execution) {
  Training found =
      without_gil([&] { return train(source, to_vector(labels), design, seed, execution); });
  return py::dict("model"_a = std::move(found.model), "labels"_a = to_array(found.labels),
                  "held_out"_a = to_python(std::move(found.held_out)));
}

py::dict run_mapping(const CountSource& source, const Model& model, const Levels& levels,
                     const Indices& batches, bool flag_cells,
                     const Array<std::uint8_t>& mitochondrial, const Array<std::uint8_t>& gene_mask,
                     const Execution& execution) {
  const MapOptions options{flag_cells, to_vector(mitochondrial), to_vector(gene_mask)};
  Mapping found = without_gil(
      [&] { return map_cells(source, model, levels, to_vector(batches), options, execution); });
  const std::vector<py::ssize_t> shape{source.num_cells(), static_cast<py::ssize_t>(levels.size())};
  return py::dict("labels"_a = to_array(std::move(found.cells.labels)),
                  "runners_up"_a = to_array(std::move(found.cells.runners_up)),
                  "probabilities"_a = to_array(std::move(found.cells.probabilities)),
                  "level_labels"_a = to_array(std::move(found.labels), shape),
                  "level_probabilities"_a = to_array(std::move(found.probabilities), shape),
                  "reasons"_a = to_codes(found.reasons), "flags"_a = to_codes(found.quality.flags),
                  "doublet_scores"_a = to_array(std::move(found.quality.doublet_scores)),
                  "padded_genes"_a = to_array(found.padded_genes),
                  "shifts"_a = to_array(found.shifts));
}

}  // namespace

void bind_reference(py::module_& module) {
  module.def("train", &run_train, "source"_a, "labels"_a, "design"_a, "seed"_a, "execution"_a);
  module.def("map_cells", &run_mapping, "source"_a, "model"_a, "levels"_a, "batches"_a,
             "flag_cells"_a, "mitochondrial"_a, "gene_mask"_a, "execution"_a);
  module.def(
      "model_of_means",
      [](const Array<float>& means) { return model_of_means(to_vector(means), means.shape(1)); },
      "means"_a);
  module.def(
      "simulate_trial",
      [](const Model& model, const Indices& labels, const Indices& genes,
         const Execution& execution) {
        return to_python(without_gil([&] {
          return simulate_trial(model, to_vector(labels), to_vector(genes), 0, execution);
        }));
      },
      "model"_a, "labels"_a, "genes"_a, "execution"_a);
  module.def(
      "choose_panel",
      [](const Model& model, const Indices& labels, std::int32_t count, const Indices& required,
         const Indices& allowed, const Execution& execution) {
        return to_array(without_gil([&] {
          return choose_panel(model, to_vector(labels), count, to_vector(required),
                              to_vector(allowed), execution);
        }));
      },
      "model"_a, "labels"_a, "count"_a, "required"_a, "allowed"_a, "execution"_a);
}

}  // namespace neurocensus::bindings
