#include <pybind11/pybind11.h>

namespace neurocensus::bindings {

void bind_runtime(pybind11::module_& module);
void bind_embedding(pybind11::module_& module);
void bind_factors(pybind11::module_& module);
void bind_markers(pybind11::module_& module);
void bind_connectivity(pybind11::module_& module);
void bind_model(pybind11::module_& module);
void bind_mixture(pybind11::module_& module);
void bind_source(pybind11::module_& module);

PYBIND11_MODULE(_core, module) {
  module.doc() = "The compiled core of neurocensus. Private: use the neurocensus package.";
  bind_runtime(module);
  bind_embedding(module);
  bind_factors(module);
  bind_markers(module);
  bind_connectivity(module);
  bind_model(module);  // Before the signatures that name it.
  bind_source(module);
  bind_mixture(module);
}

}  // namespace neurocensus::bindings
