#include "neurocensus/markers.hpp"

#include <pybind11/stl.h>

#include "convert.hpp"
#include "neurocensus/names.hpp"

namespace neurocensus::bindings {
namespace {

template <class T>
py::array_t<T> as_table(const GroupMoments& moments, std::vector<T> values) {
  return to_array(std::move(values),
                  {static_cast<py::ssize_t>(moments.cells.size()), moments.num_genes});
}

auto table_of(std::vector<double> GroupMoments::* member) {
  return [member](const GroupMoments& moments) { return as_table(moments, moments.*member); };
}

}  // namespace

void bind_markers(py::module_& module) {
  using py::literals::operator""_a;
  py::class_<GroupMoments>(module, "GroupMoments")
      .def(py::init([](const CountSource& source, const Array<std::int32_t>& labels,
                       const Design& design, const Array<std::int32_t>& genes,
                       const Array<float>& depth_weights, const Execution& execution) {
             const MomentOptions options{to_vector(genes), to_vector(depth_weights)};
             return without_gil([&] {
               return group_moments(source, to_vector(labels), design, options, execution);
             });
           }),
           "source"_a, "labels"_a, "design"_a, "genes"_a, "depth_weights"_a, "execution"_a)
      .def("cells", [](const GroupMoments& moments) { return to_array(moments.cells); })
      .def("detected", table_of(&GroupMoments::detected))
      .def("sums", table_of(&GroupMoments::sums))
      .def("squares", table_of(&GroupMoments::squares))
      .def(
          "effects",
          [](const GroupMoments& moments, const std::vector<std::string>& gene_names,
             const Execution& execution) {
            MarkerEffects effects =
                without_gil([&] { return marker_effects(moments, execution, gene_names); });
            return std::tuple(as_table(moments, std::move(effects.mean)),
                              as_table(moments, std::move(effects.least)),
                              as_table(moments, std::move(effects.score)));
          },
          "gene_names"_a, "execution"_a)
      .def(
          "propose_types",
          [](const GroupMoments& moments, const std::vector<std::vector<std::int32_t>>& known) {
            py::list rows;
            for (const Proposal& p : without_gil([&] { return propose_types(moments, known); })) {
              rows.append(
                  py::make_tuple(p.type, p.support, p.genes, p.runner_up, p.runner_up_support));
            }
            return rows;
          },
          "known"_a);
  module.def(
      "group_names",
      [](const CountSource& source, const Array<std::int32_t>& labels,
         const std::vector<std::string>& gene_names,
         const std::vector<std::vector<std::int32_t>>& coarser, const Design& design,
         std::uint64_t seed, const Execution& execution) {
        NameOptions options;
        options.seed = seed;
        return without_gil([&] {
          return group_names(source, to_vector(labels), gene_names, coarser, design, options,
                             execution);
        });
      },
      "source"_a, "labels"_a, "gene_names"_a, "coarser"_a, "design"_a, "seed"_a, "execution"_a);
  module.def(
      "summed_counts",
      [](const CountSource& source, const Array<std::int32_t>& labels, const Execution& execution) {
        auto sums =
            without_gil([&] { return summed_counts(source, to_vector(labels), execution); });
        const auto num_groups = static_cast<py::ssize_t>(sums.size()) / source.num_genes();
        return to_array(std::move(sums), {num_groups, source.num_genes()});
      },
      "source"_a, "labels"_a, "execution"_a);
}

}  // namespace neurocensus::bindings
