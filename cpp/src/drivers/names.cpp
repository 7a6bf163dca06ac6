#include "neurocensus/names.hpp"

#include "neurocensus/cluster.hpp"

namespace neurocensus {

ClusterNames cluster_names(const CountSource& counts, const Clustering& clustering,
                           const std::vector<std::string>& gene_names, const Execution& execution) {
  std::vector<std::int32_t> labels = clustering.cells.labels;
  const std::vector<Flag>& flags = clustering.quality.flags;
  for (std::size_t cell = 0; cell < flags.size(); ++cell) {
    if (flags[cell] != Flag::none) labels[cell] = unassigned;
  }
  Design design;
  for (const float weight : clustering.model.depth_weights) {
    design.gene_mask.push_back(weight > 0 ? 1 : 0);
  }
  auto names = group_names(counts, labels, gene_names, {clustering.types, clustering.classes},
                           design, {}, execution);
  return {std::move(names[0]), std::move(names[1]), std::move(names[2])};
}

}  // namespace neurocensus
