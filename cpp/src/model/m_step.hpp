#pragma once

#include <cstdint>
#include <vector>

#include "counts/dataset.hpp"
#include "model/profiles.hpp"

namespace neurocensus {

struct Estimate {
  Model model;
  std::vector<double> gene_gains;  ///< The log-likelihood that each gene gains over the tree.
};

/// The M step. Means pass down the cluster tree, and each branch changes only the genes that its
/// counts show to differ. So a small cluster borrows most of its means from its relatives.
[[nodiscard]] Estimate estimate(const Profiles& clusters, const Tree& tree, const Dataset& data,
                                const Runner& runner);

}  // namespace neurocensus
