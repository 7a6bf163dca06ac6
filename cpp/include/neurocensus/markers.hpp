#pragma once

// Marker genes by effect size. Bad arguments throw `std::invalid_argument`.

#include <cstdint>
#include <string>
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

/// Groups x genes tables. Effects are Cohen's d of ln(1 + x), with each variance raised by 0.25.
/// NaN for a group with no cells or no others.
struct MarkerEffects {
  std::vector<float> mean;   ///< Against the average other group. All count alike, of any size.
  std::vector<float> least;  ///< Against the other group that has most of the gene.
  /// Halfway between them, times the share of the group's mean by which it exceeds that of all
  /// other cells. Rank by this. It is not positive for a gene that is no marker.
  std::vector<float> score;
};

/// With a name for each gene of the moments, those that are `is_housekeeping` are no markers.
[[nodiscard]] MarkerEffects marker_effects(const GroupMoments& moments,
                                           const Execution& execution = {},
                                           const std::vector<std::string>& gene_names = {});

/// Ribosomal proteins, mitochondrial genes and MALAT1, whose shares follow a cell's size and
/// condition more than its type.
[[nodiscard]] bool is_housekeeping(const std::string& gene_name);

/// The raw counts of each group added up, as groups x all genes. Cells labelled -1 are left out.
[[nodiscard]] std::vector<double> summed_counts(const CountSource& counts,
                                                const std::vector<std::int32_t>& labels,
                                                const Execution& execution = {});

}  // namespace neurocensus
