#pragma once

#include <cstdint>
#include <vector>

#include "neurocensus/separation.hpp"

namespace neurocensus {

/// Fills in d', the valley, the bridge and the verdict from a pair's scores, which are samples of
/// groups with these numbers of cells.
void judge(Separation& pair, double first_cells, double second_cells);

/// Joins clusters that tile a continuum, widest bridge first, so that a few doublets cannot join
/// two large types. `sizes` are in cells. Types are numbered by their first cluster.
[[nodiscard]] std::vector<std::int32_t> join_types(const std::vector<Separation>& pairs,
                                                   std::vector<double> sizes);

}  // namespace neurocensus
