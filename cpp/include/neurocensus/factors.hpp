#pragma once

// Negative binomial latent factors: continuous axes of variation (Harris et al. 2018).
//
// Cell c's count of gene g, divided by its depth, is x. It has mean r exp(eta), where eta = b_g +
// the sum over f of W_gf F_cf. The fit maximises the sum of x eta - (x + r) ln(1 + exp eta), less
// penalty (|W|^2 + |F|^2).
//
// Bad arguments throw `std::invalid_argument`.

#include <cstdint>
#include <vector>

#include "neurocensus/cell_block.hpp"
#include "neurocensus/source.hpp"

namespace neurocensus {

struct FactorOptions {
  int num_factors = 1;
  double dispersion = 2;  ///< The negative binomial's r: variance is m + m^2/r.
  double penalty = 50;    ///< Higher values shrink the factors, and weak ones to zero.
  int max_iterations = 200;
  double tolerance = 1e-4;  ///< Stops when an iteration gains less, in nats per cell.
  std::uint64_t seed = 0;
};

struct FactorModel {
  FactorOptions options;
  std::int64_t num_genes = 0;
  std::int64_t num_groups = 0;
  std::vector<double> intercepts;  ///< b, genes x groups.
  std::vector<double> weights;     ///< W, genes x factors.
};

/// Factors are uncorrelated and come by falling variance. The sign of each is such that the cubes
/// of its weights sum to a positive number: the genes that follow it most closely rise with it.
struct LatentFactors {
  FactorModel model;
  std::vector<double> factors;    ///< F, cells x factors.
  std::vector<double> objective;  ///< After each iteration. It never falls.
  bool converged = false;
  std::vector<std::int32_t> genes;  ///< Those of the model, among the counts'. Ascending.
};

/// The part of the counts to which the weights are fitted.
struct FactorSample {
  /// Empty takes the genes with at least 5 counts in at least 10 cells. In data too shallow to have
  /// 100 such genes, it takes the 100 that come nearest.
  std::vector<std::int32_t> genes;
  std::int64_t max_cells = 20000;  ///< Small groups are topped up beyond it. 0 means all.
  std::int64_t max_counts = 0;     ///< Fewer cells are taken if they have more non-zeros than this.
  /// Each cell's total over the design's genes, if known. It spares a pass over the counts.
  std::vector<float> totals;
};

/// Fits the weights to a sample, and scores the other cells with them. `groups` may be empty; see
/// `fit_factors`. A cell that is empty, left out or has no group gets NaN.
[[nodiscard]] LatentFactors latent_factors(const CountSource& counts,
                                           const std::vector<std::int32_t>& groups = {},
                                           const Design& design = {},
                                           const FactorOptions& options = {},
                                           const FactorSample& sample = {},
                                           const Execution& execution = {});

/// Fits by alternating damped Newton steps. Time grows with cells x genes, memory with non-zeros.
///
/// Every cell needs a group. Groups have their own intercepts, which leaves the factors to describe
/// variation within them.
[[nodiscard]] LatentFactors fit_factors(const CellBlock& cells, const FactorOptions& options = {},
                                        const Execution& execution = {});

/// The best factors, cells x factors, for any cells with the model's genes and groups.
[[nodiscard]] std::vector<double> score_factors(const FactorModel& model, const CellBlock& cells,
                                                const Execution& execution = {});

/// Each gene's Spearman correlation, across cells, between count/depth and `values`. NaN for a
/// gene that does not vary.
[[nodiscard]] std::vector<double> rank_correlations(const CellBlock& cells,
                                                    const std::vector<double>& values,
                                                    const Execution& execution = {});

}  // namespace neurocensus
