#pragma once

#include <cstdint>

#include "neurocensus/execution.hpp"

namespace neurocensus::kernels {

/// A panel is a table with one row per gene and this many columns: clusters, or components.
constexpr int panel_width = 16;

/// A group of cells, as arrays over genes. See `Moments`.
struct GroupView {
  const float* counts;
  const float* exposures;
  float spread;  ///< Sum of depth^2 over sum of depth.
};

/// Inner loops of the mixture model. Sparse rows come as `indices` and `values` of length `size`.
/// Null `factors` stand for 1.
struct Mixture {
  /// Sum of weights[index] * value.
  float (*weighted_sum)(const float* weights, const std::int32_t* indices, const float* values,
                        std::int64_t size);

  /// Adds sign times value and value * (value - 1) * inverse_depth to the two sums at each index.
  void (*tally_row)(double* sums, const std::int32_t* indices, const float* values,
                    std::int64_t size, double inverse_depth, double sign);

  /// Keeps the entries with 0 <= slots[index] - first < count, as that difference and the value.
  /// Returns their number. The outputs need room for `size + panel_width` entries, and may be the
  /// inputs themselves.
  std::int64_t (*select_entries)(const std::int32_t* slots, std::int32_t first, std::int32_t count,
                                 const std::int32_t* indices, const float* values,
                                 std::int64_t size, std::int32_t* kept_indices, float* kept_values);

  /// scores[k] -= sum of value * ln(panel[index][k] + depth * factors[index]).
  /// With r/mean in the panel, this is the part of the log-likelihood that needs the counts.
  void (*count_terms)(const float* panel, const float* factors, float depth,
                      const std::int32_t* indices, const float* values, std::int64_t size,
                      double* scores);

  /// terms[k] = sum over genes of r[g] * ln(1 + depth * factors[g] / panel[g][k]): the other part.
  void (*zero_terms)(const float* panel, const float* factors, float depth, const float* r,
                     std::int64_t num_genes, double* terms);

  /// Over counts above 1 and above their mean, depth * factors[index] * means[index], the sum of
  /// the half-deviance in excess of `allowance`.
  float (*excess_deviance)(const float* means, const float* factors, const float* dispersions,
                           float depth, float allowance, const std::int32_t* indices,
                           const float* values, std::int64_t size);

  /// Over the entries whose `kinds[index]` is not 0: their sum, the sum of those where it is 1, and
  /// their number.
  void (*census)(const std::int32_t* kinds, const std::int32_t* indices, const float* values,
                 std::int64_t size, float* totals);

  /// For each gene, the log-likelihood gained by giving two groups a mean each.
  void (*split_gains)(GroupView first, GroupView second, const float* dispersions,
                      std::int64_t num_genes, float* gains);

  /// Moves the `parent` means towards a group's own by the share 1 - threshold/z^2, if positive,
  /// where z is their difference in standard errors. Raises `evidence` to z^2.
  void (*shrink_means)(GroupView group, const float* parent, const float* dispersions,
                       float threshold, std::int64_t num_genes, float* means, float* evidence);

  /// ln p = ln(mean/(mean + r)).
  void (*log_p)(const float* means, const float* dispersions, std::int64_t size, float* result);

  /// Sum of (first - second) * (first_log_p - second_log_p).
  float (*divergence)(const float* first, const float* first_log_p, const float* second,
                      const float* second_log_p, std::int64_t size);

  template <InstructionSet>
  static Mixture make();
};

}  // namespace neurocensus::kernels
