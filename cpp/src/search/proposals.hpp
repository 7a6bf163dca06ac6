#pragma once

#include <cstdint>
#include <vector>

#include "search/components.hpp"

namespace neurocensus {

/// Up to `panel_width` groups, from cutting the points in two for as long as Gaussian noise would
/// hardly explain the result. All labels are 0 if no cut stands out.
[[nodiscard]] std::vector<std::int32_t> propose_groups(const Components& components,
                                                       std::int32_t min_cells);

/// Two groups, from the cut across the first component that leaves the least variance.
[[nodiscard]] std::vector<std::int32_t> propose_halves(const Components& components,
                                                       std::int32_t min_cells);

}  // namespace neurocensus
