#pragma once

#include <cstdint>
#include <vector>

#include "model/m_step.hpp"

namespace neurocensus {

/// Cells divided into clusters, with each cluster's sums. Only cells that move change the sums.
///
/// The same class holds a whole atlas, and the sample in which one cluster's split is sought.
class Partition {
 public:
  /// Starts with every cell unassigned. Borrows `data` and `runner`.
  Partition(const Dataset& data, const Runner& runner);

  [[nodiscard]] const Dataset& data() const { return *data_; }
  [[nodiscard]] std::int32_t num_clusters() const {
    return static_cast<std::int32_t>(sums_.size());
  }
  [[nodiscard]] const Assignment& cells() const { return cells_; }
  [[nodiscard]] const GroupSums& sums() const { return sums_; }
  [[nodiscard]] const std::vector<GroupSize>& sizes() const { return sizes_; }
  [[nodiscard]] const std::vector<float>& batch_factors() const { return factors_; }
  [[nodiscard]] std::vector<CellList> members() const;
  [[nodiscard]] std::vector<Moments> moments() const;

  /// Takes these labels, adding clusters as needed. Returns the number of cells that moved.
  std::int64_t set_labels(const std::vector<std::int32_t>& labels);

  /// Takes up the state saved in a checkpoint.
  void restore(Assignment cells, std::vector<float> batch_factors);

  /// Gives cluster k the number `numbers[k]`. Clusters with the same number merge; the cells of
  /// those given `unassigned` become so.
  void renumber(const std::vector<std::int32_t>& numbers);

  /// Dissolves clusters of fewer cells than this, but never the largest. Returns whether it did.
  bool drop_smaller_than(double min_cells);

  /// Refits the batch factors to the clusters.
  void fit_batches();

  /// The M step. It renumbers the clusters in the order of their tree.
  [[nodiscard]] Model fit();

  /// The E step, for the cells `wanted`. Returns the number that moved.
  std::int64_t assign(const Model& model, const CellList& wanted, bool with_misfits);

 private:
  void count_cells();

  const Dataset* data_;
  const Runner* runner_;
  Assignment cells_;
  GroupSums sums_;
  std::vector<GroupSize> sizes_;
  std::vector<float> factors_;
  GroupSums batch_sums_;
  std::vector<bool> in_batch_sums_;
};

/// For each cluster and gene: the sums, the moments of a cluster and of a branch, and the tables.
constexpr double bytes_per_mean = 72;

/// Refuses more groups than this machine has memory to compare.
inline void check_room(std::int32_t num_groups, std::int64_t num_genes) {
  constexpr double bytes_per_pair = 24;
  require_memory(
      num_groups * (bytes_per_mean * static_cast<double>(num_genes) + bytes_per_pair * num_groups),
      num_groups, "groups");
}

}  // namespace neurocensus
