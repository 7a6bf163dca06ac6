#pragma once

#include <cstdint>
#include <vector>

#include "mixture/estimate.hpp"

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
  [[nodiscard]] const std::vector<GeneSums>& sums() const { return sums_; }
  [[nodiscard]] const std::vector<GroupSize>& sizes() const { return sizes_; }
  [[nodiscard]] const std::vector<float>& batch_factors() const { return factors_; }
  [[nodiscard]] std::vector<CellList> members() const;
  [[nodiscard]] std::vector<Moments> moments() const;

  /// Takes these labels, adding clusters as needed. Returns the number of cells that moved.
  std::int64_t set_labels(std::vector<std::int32_t> labels);

  /// Takes up the state saved in a checkpoint.
  void restore(Assignment cells, std::vector<float> batch_factors);

  /// Gives cluster k the number `numbers[k]`. Clusters with the same number merge; the cells of
  /// those given `unassigned` become so.
  void renumber(const std::vector<std::int32_t>& numbers);

  /// Dissolves clusters of fewer cells than this, but never the largest. Returns whether it did.
  bool drop_smaller_than(double min_cells);

  /// Merges neighbouring clusters, closest pair first, while that raises the score. Returns
  /// whether it merged any.
  bool merge_unsupported();

  /// Refits the batch factors to the clusters.
  void fit_batches();

  /// The M step. It renumbers the clusters in the order of their tree.
  [[nodiscard]] Model fit();

  /// The E step, for the cells with a depth in `wanted`. Returns the number that moved.
  std::int64_t assign(const Model& model, const Cells& wanted, bool with_misfits);

 private:
  void count_cells();

  const Dataset* data_;
  const Runner* runner_;
  Assignment cells_;
  std::vector<GeneSums> sums_;
  std::vector<GroupSize> sizes_;
  std::vector<float> factors_;
  std::vector<GeneSums> batch_sums_;
  std::vector<bool> in_batch_sums_;
};

/// Puts the model's clusters in the given order.
void reorder(Model& model, const std::vector<std::int32_t>& order);

}  // namespace neurocensus
