#pragma once

#include <cstdint>
#include <vector>

#include "neurocensus/counts.hpp"

namespace neurocensus {

/// Some of a data set's cells, as the stages of maps, factors and markers take them. The counts
/// are borrowed.
struct CellBlock {
  CountsView counts;
  /// Each cell's total count over the data set's mean total. Counts are divided by it.
  std::vector<double> depths;
  /// Each cell's group, numbered from 0, or a negative number for none. Empty puts all in group 0.
  std::vector<std::int32_t> groups;
};

}  // namespace neurocensus
