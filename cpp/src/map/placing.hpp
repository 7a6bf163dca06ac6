#pragma once

#include <cstdint>
#include <vector>

#include "counts/scaled.hpp"
#include "neurocensus/embedding.hpp"

namespace neurocensus::embedding {

/// For each of `cells`, the `count` nearest `candidates`, or all of them. Exact, and on one thread.
Neighbours nearest_among(const PointsView& points, const std::vector<std::int32_t>& candidates,
                         const std::vector<std::int32_t>& cells, std::int64_t count,
                         const Runner& runner);

/// Positions for all `points`, given those of the `landmarks`, which ascend and hold a cell of each
/// group. Every other cell goes beside the likest landmark of its own group.
std::vector<float> place_beside(const PointsView& points, const std::vector<std::int32_t>& groups,
                                const CellList& landmarks, const std::vector<float>& layout,
                                std::uint64_t seed, const Runner& runner);

}  // namespace neurocensus::embedding
