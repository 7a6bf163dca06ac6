#pragma once

// Clusters within types within classes, as one tree.

#include "model/profiles.hpp"

namespace neurocensus {

struct Nesting {
  Tree tree;       ///< Every type is a branch, joined below the height at which any two types are.
  Labels classes;  ///< For each cluster.
};

[[nodiscard]] Nesting nest(const Sketch& sketch, const Distances& distances,
                           const std::vector<double>& cells, const Labels& types,
                           const Runner& runner);

}  // namespace neurocensus
