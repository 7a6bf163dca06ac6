#pragma once

// Marker genes by effect size. Bad arguments throw `std::invalid_argument`.

#include <cstdint>
#include <vector>

#include "neurocensus/cell_block.hpp"
#include "neurocensus/source.hpp"

namespace neurocensus {

/// Sums of x = count/depth and y = ln(1 + x) over the cells of each group. Tables are groups x
/// genes. Cells may be added in blocks of any size, with the same result.
struct GroupMoments {
  GroupMoments(std::int64_t group_count, std::int64_t gene_count);

  /// Cells with no group are left out.
  void add(const CellBlock& block, const Execution& execution = {});

  std::int64_t num_genes;
  std::vector<double> cells;     ///< In each group.
  std::vector<double> detected;  ///< Cells with x > 0.
  std::vector<double> sums;
  std::vector<double> squares;
  std::vector<double> log_sums;
  std::vector<double> log_squares;
};

struct MomentOptions {
  std::vector<std::int32_t> genes;  ///< The tables' columns. Empty takes the design's genes.
  /// By gene, such as a model's. Empty takes the plain total of the design's genes as the depth.
  std::vector<float> depth_weights;
};

/// The moments of the groups, which `labels` number from 0. Depths are relative to the mean of the
/// cells that have a label.
[[nodiscard]] GroupMoments group_moments(const CountSource& counts,
                                         const std::vector<std::int32_t>& labels,
                                         const Design& design = {},
                                         const MomentOptions& options = {},
                                         const Execution& execution = {});

/// Cohen's d of ln(1 + x) between a group and each other group in turn, as groups x genes tables.
/// Each variance is raised by 0.25, and every other group counts alike, whatever its size.
/// NaN for a group with no cells or no others.
struct MarkerEffects {
  std::vector<float> mean;
  std::vector<float> least;  ///< Positive only for a gene that is higher than in every other group.
};

[[nodiscard]] MarkerEffects marker_effects(const GroupMoments& moments,
                                           const Execution& execution = {});

}  // namespace neurocensus
