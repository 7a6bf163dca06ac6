#pragma once

#include "reference/logs.hpp"

namespace neurocensus {

/// Sets `model.variation` from a bounded sample of each cluster's `members`, which ascend.
void learn_variation(Model& model, const Dataset& data, const std::vector<CellList>& members,
                     const Runner& runner);

namespace reference {

/// The variance of y within groups of rows, whose profiles are `observed`.
[[nodiscard]] Floats pooled_variances(const Profiles& observed,
                                      const std::vector<CellList>& groups);

/// Sets the ratios and loadings, given the rows of `logs` in each cluster, which may be none.
void fit_variation(Model& model, const SparseRows& logs, const std::vector<CellList>& groups,
                   const Runner& runner);

}  // namespace reference
}  // namespace neurocensus
