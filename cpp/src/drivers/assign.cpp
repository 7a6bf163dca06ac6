#include "neurocensus/cluster.hpp"
#include "neurocensus/reference.hpp"

namespace neurocensus {

Assignment assign(const CountSource& counts, const Model& model,
                  const std::vector<std::int32_t>& batches, const Execution& execution) {
  return map_cells(counts, model, {}, batches, execution).cells;
}

}  // namespace neurocensus
