#include "neurocensus/markers.hpp"

#include "convert.hpp"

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
          [](const GroupMoments& moments, const Execution& execution) {
            MarkerEffects effects = without_gil([&] { return marker_effects(moments, execution); });
            return std::pair(as_table(moments, std::move(effects.mean)),
                             as_table(moments, std::move(effects.least)));
          },
          "execution"_a);
}

}  // namespace neurocensus::bindings
