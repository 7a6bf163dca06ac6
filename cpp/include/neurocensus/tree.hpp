#pragma once

#include <cstdint>
#include <vector>

#include "neurocensus/execution.hpp"
#include "neurocensus/model.hpp"

namespace neurocensus {

/// A join of two nodes. With K clusters, nodes below K are clusters and join i makes node K + i.
struct Join {
  std::int32_t left;
  std::int32_t right;
  double height;
};

struct Tree {
  std::vector<Join> joins;           ///< By increasing height.
  std::vector<std::int32_t> leaves;  ///< The clusters from left to right.
};

/// Ward's tree on the symmetrised Kullback-Leibler divergence of the clusters over the model's
/// genes, weighted by their priors. Leaves are ordered so that neighbours are as alike as
/// possible, starting from the end with the larger cluster.
[[nodiscard]] Tree cluster_tree(const Model& model, const Execution& execution = {});

/// Each cluster's group when the tree is cut into this many, numbered by their first cluster.
[[nodiscard]] std::vector<std::int32_t> cut_tree(const Tree& tree, std::int32_t num_groups);

}  // namespace neurocensus
