#pragma once

#include "counts/dataset.hpp"
#include "neurocensus/cluster.hpp"

namespace neurocensus {

/// The standard preset, from checked counts to everything but the isolation. Takes the empty
/// droplets out of `data`.
[[nodiscard]] Clustering standard_clustering(Dataset& data, const ClusterOptions& options,
                                             const Runner& runner);

}  // namespace neurocensus
