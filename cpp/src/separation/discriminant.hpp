#pragma once

#include <vector>

#include "model/partition.hpp"
#include "neurocensus/separation.hpp"

namespace neurocensus {

/// Compares each cluster with its nearest. Pairs also link all the clusters of each of `families`,
/// and the families with each other.
[[nodiscard]] std::vector<Separation> separate(const Partition& partition, const Profiles& profiles,
                                               const Distances& distances, const Labels& families,
                                               const SeparationOptions& options,
                                               const Runner& runner);

}  // namespace neurocensus
