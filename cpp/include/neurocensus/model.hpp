#pragma once

#include <cstdint>
#include <vector>

namespace neurocensus {

/// The label of a cell that is empty, was left out, or fits no cluster.
constexpr std::int32_t unassigned = -1;

/// How the training cells varied about their clusters' means, on the scale
/// `y = ln(1 + count * typical_depth / depth)`. Any vector may be empty, for unknown.
struct Variation {
  static constexpr std::int64_t num_factors = 24;
  std::vector<float> sizes;     ///< For each cluster, the cells that its means rest on.
  std::vector<float> depths;    ///< For each cluster, the geometric mean depth.
  std::vector<float> ratios;    ///< For each gene, the variance of y over the negative binomial's.
  std::vector<float> loadings;  ///< Genes x factors: what varies together, in standard deviations.
  double temperature = 2;       ///< Divides log-likelihoods, to calibrate probabilities.
};

/// A mixture of negative binomials. Matrices are row-major.
///
/// A cell's depth is `d = sum_g depth_weights[g] * count[g]`. In cluster k and batch b, gene g has
/// mean `m = d * batch_factors[b][g] * means[k][g]` and variance `m + dispersions[g] * m^2`.
struct Model {
  std::int64_t num_genes = 0;
  std::vector<double> priors;        ///< Each cluster's share of the cells.
  std::vector<float> means;          ///< Clusters x genes, per unit of depth.
  std::vector<float> dispersions;    ///< 1/r for each gene.
  std::vector<float> depth_weights;  ///< 0 for a gene that is left out.
  std::vector<float> batch_factors;  ///< Batches x genes; empty without batches.
  std::vector<std::int32_t> genes;   ///< The genes that tell clusters apart, ascending.
  double typical_depth = 1;
  /// Scale each cell's counts to `typical_depth`, as the article does, instead of scaling the
  /// means.
  bool rescale = false;
  /// For each cluster, a misfit that is no reason to refuse a new cell. May be empty.
  std::vector<float> misfit_limits;
  Variation variation{};

  [[nodiscard]] std::int32_t num_clusters() const {
    return static_cast<std::int32_t>(priors.size());
  }

  /// Throws `std::invalid_argument` unless the sizes agree and every value is in range.
  void validate() const;

  /// The model for counts whose gene i is this model's gene `source[i]`, or a gene it does not know
  /// (-1). Genes that are not listed count as not measured, rather than as zero.
  [[nodiscard]] Model for_genes(const std::vector<std::int32_t>& source) const;
};

/// One value per cell in each vector.
struct Assignment {
  std::vector<std::int32_t> labels;
  std::vector<std::int32_t> runners_up;  ///< The second-best cluster, if there is one.
  std::vector<float> probabilities;      ///< Posterior probability of the label.
  std::vector<float> margins;            ///< Log-likelihood of the best less the second, in nats.
  /// Nats in counts far above the cluster's means, divided by 200 more than the genes detected.
  std::vector<float> misfits;

  Assignment() = default;
  explicit Assignment(std::int64_t num_cells)
      : labels(num_cells, unassigned),
        runners_up(num_cells, unassigned),
        probabilities(num_cells),
        margins(num_cells),
        misfits(num_cells) {}
};

}  // namespace neurocensus
