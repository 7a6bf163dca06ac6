#include <pybind11/pybind11.h>

namespace neurocensus::bindings {

void bind_runtime(pybind11::module_& module);
void bind_map(pybind11::module_& module);
void bind_factors(pybind11::module_& module);
void bind_markers(pybind11::module_& module);
void bind_connectivity(pybind11::module_& module);
void bind_clustering(pybind11::module_& module);
void bind_reference(pybind11::module_& module);
void bind_source(pybind11::module_& module);

PYBIND11_MODULE(_core, module) {
  module.doc() = "The compiled core of neurocensus. Private: use the neurocensus package.";
  bind_runtime(module);
  bind_source(module);  // Before the signatures that name it.
  bind_map(module);
  bind_factors(module);
  bind_markers(module);
  bind_connectivity(module);
  bind_clustering(module);
  bind_reference(module);
}

}  // namespace neurocensus::bindings
