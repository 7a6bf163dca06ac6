#include <pybind11/functional.h>
#include <pybind11/native_enum.h>
#include <pybind11/stl.h>

#include "convert.hpp"
#include "neurocensus/cluster.hpp"
#include "search/tuning.hpp"

namespace neurocensus::bindings {
namespace {

using py::literals::operator""_a;

py::dict model_fields(const Model& model) {
  const auto table = [&](const std::vector<float>& values) {
    return to_array(values,
                    {static_cast<py::ssize_t>(values.size()) / model.num_genes, model.num_genes});
  };
  return py::dict(
      "priors"_a = to_array(model.priors), "means"_a = table(model.means),
      "dispersions"_a = to_array(model.dispersions),
      "depth_weights"_a = to_array(model.depth_weights),
      "batch_factors"_a = table(model.batch_factors), "genes"_a = to_array(model.genes),
      "typical_depth"_a = model.typical_depth, "rescale"_a = model.rescale,
      "misfit_limits"_a = to_array(model.misfit_limits),
      "cluster_sizes"_a = to_array(model.variation.sizes),
      "cluster_depths"_a = to_array(model.variation.depths),
      "variance_ratios"_a = to_array(model.variation.ratios),
      "loadings"_a = to_array(
          model.variation.loadings,
          {static_cast<py::ssize_t>(model.variation.loadings.size()) / Variation::num_factors,
           Variation::num_factors}),
      "temperature"_a = model.variation.temperature);
}

Model make_model(const py::dict& fields) {
  const auto floats = [&](const char* name) { return cast_to_vector<float>(fields[name]); };
  Model model{static_cast<std::int64_t>(py::len(fields["dispersions"])),
              cast_to_vector<double>(fields["priors"]),
              floats("means"),
              floats("dispersions"),
              floats("depth_weights"),
              floats("batch_factors"),
              cast_to_vector<std::int32_t>(fields["genes"]),
              fields["typical_depth"].cast<double>(),
              fields["rescale"].cast<bool>(),
              floats("misfit_limits")};
  if (fields.contains("temperature")) {
    model.variation = {floats("cluster_sizes"), floats("cluster_depths"), floats("variance_ratios"),
                       floats("loadings"), fields["temperature"].cast<double>()};
  }
  model.validate();
  return model;
}

py::dict to_python(Assignment cells) {
  return py::dict("labels"_a = to_array(std::move(cells.labels)),
                  "runners_up"_a = to_array(std::move(cells.runners_up)),
                  "probabilities"_a = to_array(std::move(cells.probabilities)),
                  "margins"_a = to_array(std::move(cells.margins)),
                  "misfits"_a = to_array(std::move(cells.misfits)));
}

py::dict to_python(const Tree& tree) {
  std::vector<double> joins;
  for (const Join& join : tree.joins) {
    joins.insert(joins.end(),
                 {static_cast<double>(join.left), static_cast<double>(join.right), join.height});
  }
  return py::dict("joins"_a = to_array(joins, {static_cast<py::ssize_t>(tree.joins.size()), 3}),
                  "leaves"_a = to_array(tree.leaves));
}

py::list to_python(std::vector<Separation> pairs) {
  py::list list;
  for (Separation& pair : pairs) {
    list.append(py::dict(
        "first"_a = pair.first, "second"_a = pair.second, "d_prime"_a = pair.d_prime,
        "valley"_a = pair.valley, "verdict"_a = static_cast<int>(pair.verdict),
        "confounded"_a = pair.confounded, "first_scores"_a = to_array(std::move(pair.first_scores)),
        "second_scores"_a = to_array(std::move(pair.second_scores))));
  }
  return list;
}

py::dict to_python(Quality quality) {
  return py::dict("flags"_a = to_codes(quality.flags),
                  "doublet_scores"_a = to_array(std::move(quality.doublet_scores)),
                  "partners"_a = to_array(std::move(quality.partners)),
                  "counts"_a = to_array(std::move(quality.counts)),
                  "mitochondrial"_a = to_array(std::move(quality.mitochondrial)),
                  "genes"_a = to_array(std::move(quality.genes)));
}

py::list to_python(std::vector<State> states) {
  py::list list;
  for (State& state : states) {
    list.append(py::dict("genes"_a = to_array(state.genes), "weights"_a = to_array(state.weights),
                         "scores"_a = to_array(std::move(state.scores))));
  }
  return list;
}

template <class T>
py::dict to_python(const std::map<std::string, std::vector<T>>& arrays) {
  py::dict result;
  for (const auto& [name, values] : arrays) result[name.c_str()] = to_array(values);
  return result;
}

template <class T>
std::map<std::string, std::vector<T>> to_arrays(const std::map<std::string, Array<T>>& arrays) {
  std::map<std::string, std::vector<T>> result;
  for (const auto& [name, values] : arrays) result[name] = to_vector(values);
  return result;
}

py::dict run_cluster(const CountSource& source, const Design& design, const ClusterOptions& options,
                     const std::vector<std::string>& gene_names, const Execution& execution) {
  Clustering result = without_gil([&] { return cluster(source, design, options, execution); });
  const auto names =
      without_gil([&] { return cluster_names(source, result, gene_names, execution); });
  return py::dict(
      "names"_a = names.clusters, "type_names"_a = names.types, "class_names"_a = names.classes,
      "cells"_a = to_python(std::move(result.cells)), "model"_a = std::move(result.model),
      "tree"_a = to_python(result.tree), "types"_a = to_array(result.types),
      "classes"_a = to_array(result.classes), "quality"_a = to_python(std::move(result.quality)),
      "states"_a = to_python(std::move(result.states)), "stability"_a = to_array(result.stability),
      "type_stability"_a = to_array(result.type_stability),
      "isolation"_a = to_array(result.isolation), "gene_gains"_a = to_array(result.gene_gains),
      "pairs"_a = to_python(std::move(result.pairs)), "score"_a = result.score,
      "rounds"_a = result.rounds, "converged"_a = result.converged);
}

void bind_inputs(py::module_& module) {
  py::class_<Checkpoint>(module, "Checkpoint")
      .def(py::init([](std::uint64_t fingerprint,
                       const std::map<std::string, Array<std::int32_t>>& integers,
                       const std::map<std::string, Array<double>>& reals) {
             return Checkpoint{fingerprint, to_arrays(integers), to_arrays(reals)};
           }),
           "fingerprint"_a, "integers"_a, "reals"_a)
      .def_readonly("fingerprint", &Checkpoint::fingerprint)
      .def_property_readonly("integers", [](const Checkpoint& c) { return to_python(c.integers); })
      .def_property_readonly("reals", [](const Checkpoint& c) { return to_python(c.reals); });
  py::native_enum<Preset>(module, "Preset", "enum.Enum")
      .value("standard", Preset::standard)
      .value("paper", Preset::paper)
      .finalize();
  py::native_enum<Flag>(module, "Flag", "enum.Enum")
      .value("none", Flag::none)
      .value("empty", Flag::empty)
      .value("doublet", Flag::doublet)
      .value("damaged", Flag::damaged)
      .finalize();
  py::class_<ClusterOptions> options(module, "ClusterOptions");
  options.def(py::init<>())
      .def_readwrite("preset", &ClusterOptions::preset)
      .def_readwrite("rounds", &ClusterOptions::rounds)
      .def_readwrite("min_cells", &ClusterOptions::min_cells)
      .def_readwrite("num_genes", &ClusterOptions::num_genes)
      .def_readwrite("seed", &ClusterOptions::seed)
      .def_readwrite("flag_cells", &ClusterOptions::flag_cells)
      .def_readwrite("max_memory", &ClusterOptions::max_memory)
      .def_readwrite("save", &ClusterOptions::save)
      .def_readwrite("resume", &ClusterOptions::resume);
  def_array(options, "initial_labels", &ClusterOptions::initial_labels);
  def_array(options, "mitochondrial", &ClusterOptions::mitochondrial);
  py::class_<SeparationOptions>(module, "SeparationOptions")
      .def(py::init<>())
      .def_readwrite("num_neighbours", &SeparationOptions::num_neighbours)
      .def_readwrite("max_cells", &SeparationOptions::max_cells)
      .def_readwrite("seed", &SeparationOptions::seed);
}

void bind_model(py::module_& module) {
  py::class_<Model>(module, "Model")
      .def(py::init(&make_model), "fields"_a)
      .def("fields", &model_fields)
      .def(
          "for_genes",
          [](const Model& model, const Array<std::int32_t>& source) {
            return model.for_genes(to_vector(source));
          },
          "source"_a)
      .def(py::pickle(&model_fields, &make_model));
}

}  // namespace

void bind_clustering(py::module_& module) {
  bind_model(module);
  bind_inputs(module);
  module.def("cluster", &run_cluster, "source"_a, "design"_a, "options"_a, "gene_names"_a,
             "execution"_a);
  module.def("tune", &tune, "name"_a, "value"_a,
             "For bench/sweep.py: sets a constant, and returns what it was.");
  module.def(
      "fit_model",
      [](const CountSource& source, const Array<std::int32_t>& labels, const Design& design,
         std::uint64_t seed, const Execution& execution) {
        return without_gil(
            [&] { return fit_model(source, to_vector(labels), design, seed, execution); });
      },
      "source"_a, "labels"_a, "design"_a, "seed"_a, "execution"_a);
  module.def(
      "plan_memory",
      [](const CountSource& source, std::int64_t bytes, const Execution& execution) {
        const MemoryPlan plan = without_gil([&] { return plan_memory(source, bytes, execution); });
        return std::pair(plan.max_memory, plan.num_threads);
      },
      "source"_a, "size"_a, "execution"_a);
  module.def(
      "assign",
      [](const CountSource& source, const Model& model, const Array<std::int32_t>& batches,
         const Execution& execution) {
        return to_python(
            without_gil([&] { return assign(source, model, to_vector(batches), execution); }));
      },
      "source"_a, "model"_a, "batches"_a, "execution"_a);
  module.def(
      "separation",
      [](const CountSource& source, const Array<std::int32_t>& labels, const Design& design,
         std::int32_t num_neighbours, std::int64_t max_cells, std::uint64_t seed,
         const Execution& execution) {
        return to_python(without_gil([&] {
          return separation(source, to_vector(labels), design, {num_neighbours, max_cells, seed},
                            execution);
        }));
      },
      "source"_a, "labels"_a, "design"_a, "num_neighbours"_a, "max_cells"_a, "seed"_a,
      "execution"_a);
  module.def(
      "cut_tree",
      [](const Array<std::int32_t>& joins, std::int32_t num_groups) {
        Tree tree{{}, std::vector<std::int32_t>(joins.size() / 2 + 1)};
        for (py::ssize_t i = 0; i < joins.size(); i += 2) {
          tree.joins.push_back({joins.data()[i], joins.data()[i + 1], 0});
        }
        return to_array(cut_tree(tree, num_groups));
      },
      "joins"_a, "num_groups"_a);
  module.def(
      "cluster_tree",
      [](const Model& model, const Execution& execution) {
        return to_python(without_gil([&] { return cluster_tree(model, execution); }));
      },
      "model"_a, "execution"_a);
}

}  // namespace neurocensus::bindings
