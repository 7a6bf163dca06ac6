#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "neurocensus/source.hpp"
#include "runtime/runner.hpp"

namespace neurocensus {

using CellList = std::vector<std::int64_t>;

/// Counts, with everything about them that stays fixed while clusters change.
struct Dataset {
  const CountSource* counts = nullptr;
  Cells cells;
  std::vector<float> depth_weights;  ///< 0 for genes that are left out.
  double typical_depth = 1;
  std::vector<double> batch_shares;  ///< Of all cells in the study. Empty without batches.
  std::vector<float> prior_factors;  ///< Batches x genes, to shrink factors towards; empty for 1.

  [[nodiscard]] std::int64_t num_cells() const { return counts->num_cells(); }
  [[nodiscard]] std::int64_t num_genes() const { return counts->num_genes(); }
  [[nodiscard]] std::int32_t num_batches() const {
    return static_cast<std::int32_t>(batch_shares.size());
  }

  /// The cells that have a depth.
  [[nodiscard]] CellList used_cells() const;
  [[nodiscard]] Cells cells_of(const CellList& list) const;
};

/// Throws unless `labels` has one entry per cell, each `unassigned` or more and none too large.
/// Returns the number of groups.
std::int32_t count_groups(const std::vector<std::int32_t>& labels, std::int64_t num_cells,
                          const char* what);

/// At most `count` of `cells`, drawn evenly, in their order.
[[nodiscard]] CellList draw(const CellList& cells, std::int64_t count, std::uint64_t seed,
                            std::uint64_t item);

/// Calls `body(i, counts of lists[i])` for each list, in parallel and in bounded memory.
void for_each_sample(const CountSource& counts, const std::vector<CellList>& lists,
                     const Runner& runner, const std::function<void(std::int64_t, Sample)>& body);

}  // namespace neurocensus
