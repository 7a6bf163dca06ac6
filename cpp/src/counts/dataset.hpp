#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "counts/source.hpp"

namespace neurocensus {

/// What is known of some cells besides their counts.
struct Cells {
  std::vector<float> depths;          ///< Totals of the counts, weighted by gene.
  std::vector<std::int32_t> batches;  ///< Empty without batches; -1 for an average batch.

  [[nodiscard]] std::int32_t batch(std::int64_t i) const {
    return batches.empty() ? -1 : batches[i];
  }
  [[nodiscard]] Cells subset(const CellList& list) const {
    return {pick(depths, list), batches.empty() ? batches : pick(batches, list)};
  }
};

/// Counts, with everything about them that stays fixed while clusters change.
struct Dataset {
  const CountSource* counts = nullptr;
  CellList used;                     ///< The cells of the design that have counts.
  Cells cells;                       ///< For every cell. Those not used have no depth.
  std::vector<float> depth_weights;  ///< 0 for genes that are left out.
  double typical_depth = 1;
  std::vector<double> batch_shares;  ///< Of all cells in the study. Empty without batches.
  float quantum = 1;  ///< The counts that one molecule gives: more than 1 for reads without UMIs.

  /// Sets `used` and `typical_depth` from the depths.
  void take_stock();

  [[nodiscard]] std::int64_t num_cells() const { return counts->num_cells(); }
  [[nodiscard]] std::int64_t num_genes() const { return counts->num_genes(); }
  [[nodiscard]] std::int32_t num_batches() const {
    return static_cast<std::int32_t>(batch_shares.size());
  }
};

/// 1 for each gene of the design, and 0 for the others: the weights of a plain total.
[[nodiscard]] std::vector<float> gene_weights(const CountSource& counts, const Design& design);

/// The cells of the design, empty or not.
[[nodiscard]] CellList chosen_cells(const CountSource& counts, const Design& design);

/// The cells whose depth is not zero.
[[nodiscard]] CellList with_counts(const std::vector<float>& depths);

/// Checks the counts and the design, and measures each cell's depth with these weights.
[[nodiscard]] Dataset open_dataset(const CountSource& counts, const Design& design,
                                   std::vector<float> depth_weights, const Runner& runner);

/// Throws unless `labels` has one entry per cell, each -1 or more. Returns the number of groups.
std::int32_t count_groups(const std::vector<std::int32_t>& labels, std::int64_t num_cells,
                          const char* what);

/// At most `count` of `cells`, drawn evenly, in their order.
[[nodiscard]] CellList draw(const CellList& cells, std::int64_t count, std::uint64_t seed,
                            std::uint64_t item);

/// A `draw` of positions in `groups`, and more so that each group has `per_group`, or all its own.
[[nodiscard]] CellList draw_groups(const std::vector<std::int32_t>& groups, std::int64_t count,
                                   std::int64_t per_group, std::uint64_t seed);

/// The counts of `cells`, which ascend, with gene `genes[i]` as column i. Only those travel.
[[nodiscard]] SparseRows fetch_genes(const CountSource& counts, const CellList& cells,
                                     const std::vector<std::int32_t>& genes, const Runner& runner);

/// The mean number of these genes' non-zeros in a cell, from a small sample.
[[nodiscard]] double counts_per_cell(const CountSource& counts, const CellList& cells,
                                     const std::vector<std::int32_t>& genes, const Runner& runner);

/// For each of `num_genes`, its place in `genes` or -1.
[[nodiscard]] std::vector<std::int32_t> gene_slots(const std::vector<std::int32_t>& genes,
                                                   std::int64_t num_genes);

/// Appends the entries of `row` that have a slot, as a row of `rows`.
void append_row(Row row, const std::vector<std::int32_t>& slots, SparseRows& rows);

/// Tables: `slots` by gene. Outputs: each cell's `sizes`, and its `genes` and `values`.
extern const Pass::Kind genes_pass;

/// Cells that `for_each_sample` fetches from a remote source in one call.
constexpr std::int64_t wave_cells = 30000;

/// Calls `body(i, counts of lists[i])` for each list, in parallel and in bounded memory.
void for_each_sample(const CountSource& counts, const std::vector<CellList>& lists,
                     const Runner& runner,
                     const std::function<void(std::int64_t, const SparseRows&)>& body);

}  // namespace neurocensus
