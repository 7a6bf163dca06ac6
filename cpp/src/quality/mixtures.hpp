#pragma once

// Clusters that the others explain.

#include <cstdint>
#include <vector>

#include "model/profiles.hpp"

namespace neurocensus {

/// For each cluster: itself if it stands, the larger one of which it is a copy, or `unassigned` if
/// it is a mixture of others, as doublets, spill-over, debris and ambient RNA are.
///
/// `soup` holds the rates of ambient RNA; without them the mean of all cells stands in.
[[nodiscard]] Labels explain_clusters(const Profiles& profiles, const std::vector<float>& soup,
                                      const std::vector<std::uint8_t>& mitochondrial,
                                      bool with_mixtures, const Runner& runner);

}  // namespace neurocensus
