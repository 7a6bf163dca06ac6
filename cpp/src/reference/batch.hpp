#pragma once

#include "reference/classifier.hpp"

namespace neurocensus::reference {

/// The model as it applies to one batch of new cells.
struct Batch {
  Indices genes;
  /// Over `genes`. After the model's clusters come the groups of cells that fit none of them.
  Classifier classifier;
  double shift = 0;  ///< The standard deviation of the genes' log ratios to the model.
  Floats factors;    ///< For every gene, its counts over the model's, or 1 if that is more.
  Indices nearest;   ///< For each sampled cell, its cluster; `unassigned` in an unknown group.
};

/// Compares a sample of a batch's counts with the model. `telling` are the model's best genes, and
/// `labels` has the finest label of each cluster.
[[nodiscard]] Batch fit_batch(const Model& model, const Indices& telling, const Indices& labels,
                              const SparseRows& sample, const Floats& depths, const Runner& runner);

}  // namespace neurocensus::reference
