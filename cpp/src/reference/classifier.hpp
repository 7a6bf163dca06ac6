#pragma once

#include "reference/logs.hpp"

namespace neurocensus::reference {

/// A linear discriminant: y is normal about each mean, with one covariance of low rank plus noise.
struct Classifier {
  Floats weights;  ///< Genes x a padded number of means.
  Floats offsets;

  /// `means` and `variances` are over `genes`. The model's loadings are scaled by `covariation`.
  static Classifier of(const Model& model, const Indices& genes, const Table& means,
                       const Floats& variances, double covariation, const Runner& runner);

  /// For cells like the training cells.
  static Classifier of(const Model& model, const Indices& genes, const Runner& runner);

  /// Divides the log-likelihoods by `temperature`, and adds the logs of the priors.
  void calibrate(double temperature, const std::vector<double>& priors);

  /// For each row of `logs`, the mean with the highest score.
  [[nodiscard]] Indices best(const SparseRows& logs, const Runner& runner) const;
};

/// Writes each mean's score for a row of y, whose genes are the classifier's.
void score(const Floats& weights, const Floats& offsets, Row logs, Floats& scores,
           const Runner& runner);

/// Turns scores into probabilities.
void softmax(Floats& scores);

/// The probability of each label, from that of each cluster.
[[nodiscard]] Floats by_label(const Floats& probabilities, const Indices& labels);

[[nodiscard]] std::int32_t argmax(const Floats& values);

}  // namespace neurocensus::reference
