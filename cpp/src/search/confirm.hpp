#pragma once

#include <cstdint>
#include <vector>

#include "model/partition.hpp"

namespace neurocensus {

/// Runs EM and merges on `cells`, until neither changes much, scoring only the cells that could
/// move.
///
/// `weights` has an entry for each cell of the data set. In the first step, a labelled cell with a
/// weight is scored again, and stands for that many cells in its cluster's prior.
void confirm(Partition& partition, const CellList& cells, std::vector<double> weights,
             std::int32_t min_cells, const Runner& runner);

/// Merges neighbouring clusters, closest pair first, while that raises the score. Returns whether
/// it merged any.
bool merge_unsupported(Partition& partition, const Runner& runner);

/// Refits the batch factors, unless there is one cluster: they would then take up the differences
/// between the batches' mixes of types.
void fit_study_batches(Partition& partition);

}  // namespace neurocensus
