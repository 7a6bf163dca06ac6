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
  static constexpr int block_cells = 16;

  /// A cluster's score for a cell is `offset` plus the sum of `slopes` times the cell's counts.
  struct Terms {
    const float* slopes;
    float offset;
    std::int32_t label;
  };

  /// For each cell of a block: its two best clusters so far, and a bound on the scores of the rest.
  struct Leaders {
    std::int32_t labels[2][block_cells];
    float scores[2][block_cells];
    float bounds[block_cells];
  };

  /// Sets `likelihoods[i]` to l(sums[i], num_cells), to the nearest 2^-16, and adds the change to
  /// `totals[i]`.
  void (*update_likelihoods)(const double* sums, double num_cells, std::int64_t size,
                             double* likelihoods, double* totals);

  /// One gene, many splits: l(sums[i], cells[i]) + l(total - sums[i], total_cells - cells[i]).
  void (*split_likelihoods)(const double* sums, const double* cells, double total,
                            double total_cells, std::int64_t size, double* result);

  /// Many genes, one split: the same with `totals[i]`, less `baselines[i]`.
  void (*split_gains)(const double* sums, double cells, const double* totals, double total_cells,
                      const double* baselines, std::int64_t size, double* result);

  /// ln p and r ln(1 - p), for `sums[i]` counts in `num_cells` cells.
  void (*log_terms)(const double* sums, double num_cells, std::int64_t size, double* log_p,
                    double* zero_terms);

  /// maxima[i] = max(maxima[i], values[i]).
  void (*raise_to)(const double* values, std::int64_t size, double* maxima);

  /// Enters more clusters among the leaders. Gene i's counts are at `block[slots[i]][cell]`. Ties
  /// go to the lower label.
  void (*score_block)(const float* block, const std::int32_t* slots, std::int64_t num_genes,
                      const Terms* clusters, std::int64_t num_clusters, Leaders* leaders);

  template <InstructionSet>
  static Paper make();
};

}  // namespace neurocensus::kernels
