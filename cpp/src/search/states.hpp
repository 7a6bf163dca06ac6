#pragma once

// Programmes of genes that recur across types, and so do not make types.

#include <utility>
#include <vector>

#include "model/partition.hpp"
#include "neurocensus/cluster.hpp"

namespace neurocensus {

struct States {
  std::vector<State> states;  ///< Without scores.
  /// Pairs of clusters that differ by a state alone.
  std::vector<std::pair<std::int32_t, std::int32_t>> twins;
};

/// Looks among the axes inside the largest `lineages`, and the differences between neighbours.
[[nodiscard]] States find_states(const Partition& partition, const Profiles& profiles,
                                 const Distances& distances, const Labels& lineages, int most,
                                 const Runner& runner);

}  // namespace neurocensus
