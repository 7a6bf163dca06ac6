#pragma once

#include <cstdint>
#include <vector>

#include "neurocensus/separation.hpp"
#include "runtime/basics.hpp"

namespace neurocensus {

/// A flat continuum cut in the middle has d' = sqrt(12).
constexpr double flat_d_prime = 3.4641016151377544;

/// Fills in d', the valley and the verdict from the scores, which stand for groups of these sizes.
void judge(Separation& pair, double first_cells, double second_cells);

/// Joins the clusters of one family wherever no gap lies between them, the densest bridge first.
[[nodiscard]] Sets join_types(const std::vector<Separation>& pairs, std::vector<double> sizes,
                              const Labels& families);

}  // namespace neurocensus
