#pragma once

#include <cstdint>

#include "neurocensus/execution.hpp"

namespace neurocensus::kernels {

/// Inner loops of the published algorithm, where r = 2 and a group of n cells whose counts sum to
/// s has the mean (s + 1e-4)/(n + 1) and the log-likelihood l(s, n) = s ln p + r n ln(1 - p).
struct Paper {
  static constexpr double r = 2;
  static constexpr double prior_counts = 1e-4;
  static constexpr double prior_cells = 1;
  /// Cells in a block of the dense matrix. Clusters come in multiples of `cluster_step`.
  static constexpr int block_cells = 16;
  static constexpr int cluster_step = 4;

  /// l(sums[i], num_cells).
  void (*likelihoods)(const double* sums, double num_cells, std::int64_t size, double* result);

  /// l(sums[i], cells[i]) + l(totals[i] - sums[i], total_cells - cells[i]).
  void (*split_likelihoods)(const double* sums, const double* cells, const double* totals,
                            double total_cells, std::int64_t size, double* result);

  /// For a block of cells, stored gene by gene, the two best of the scores
  /// offsets[k] + sum_i block[slots[i]][cell] * slopes[k / step][i][k % step], and their
  /// difference.
  void (*assign_block)(const float* block, const std::int32_t* slots, std::int64_t num_genes,
                       const float* slopes, const float* offsets, std::int32_t num_clusters,
                       std::int32_t* best, std::int32_t* second, float* margins);

  template <InstructionSet>
  static Paper make();
};

}  // namespace neurocensus::kernels
