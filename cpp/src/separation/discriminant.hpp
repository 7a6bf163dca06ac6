#pragma once

#include <vector>

#include "model/partition.hpp"
#include "neurocensus/separation.hpp"

namespace neurocensus {

/// Held-out discriminant scores, and what follows from them, for neighbouring clusters.
[[nodiscard]] std::vector<Separation> separate(const Partition& partition,
                                               const SeparationOptions& options,
                                               const Runner& runner);

}  // namespace neurocensus
