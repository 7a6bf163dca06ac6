#pragma once

#include <cstdint>
#include <vector>

#include "model/moments.hpp"
#include "model/profiles.hpp"

namespace neurocensus {

/// Cells divided into clusters, with each cluster's sums. Only cells that move change the sums.
class Partition {
 public:
  /// Starts with every cell unassigned. Borrows `data` and `runner`.
  Partition(const Dataset& data, const Runner& runner)
      : data_(&data), runner_(&runner), labels_(data.num_cells(), unassigned) {}

  [[nodiscard]] const Dataset& data() const { return *data_; }
  [[nodiscard]] std::int32_t num_clusters() const {
    return static_cast<std::int32_t>(sums_.size());
  }
  [[nodiscard]] const Labels& labels() const { return labels_; }
  [[nodiscard]] const std::vector<GroupSize>& sizes() const { return sizes_; }

  /// Takes these labels, adding clusters as needed. A cell far deeper than the rest of its cluster
  /// is left out, since it would outweigh them all.
  void set_labels(Labels labels);

  /// Gives cluster k the number `numbers[k]`. Clusters with the same number merge; the cells of
  /// those given `unassigned` become so.
  void renumber(const Labels& numbers);

  /// Drops the clusters that have no cells, and returns each cluster's new number.
  Labels drop_empty();

  /// Fits the batch factors, and each cluster's means beside them. No cluster may be empty.
  [[nodiscard]] Profiles profiles();

 private:
  void count_cells();
  [[nodiscard]] std::vector<float> fit_batches();

  const Dataset* data_;
  const Runner* runner_;
  Labels labels_;
  GroupSums sums_;
  std::vector<GroupSize> sizes_;
  GroupSums batch_sums_;
  std::vector<bool> in_batch_sums_;
};

/// Bytes for the sums and tables of so many groups and batches.
[[nodiscard]] inline double table_bytes(double groups, double batches, double genes) {
  return (36 * groups + 28 * batches) * genes + 16 * groups * (groups + batches);
}

/// Refuses more groups than this machine has memory to compare.
inline void check_room(std::int32_t num_groups, std::int64_t num_genes) {
  require_memory(table_bytes(num_groups, 0, static_cast<double>(num_genes)), num_groups, "groups");
}

}  // namespace neurocensus
