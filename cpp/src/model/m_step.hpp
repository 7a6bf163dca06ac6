#pragma once

#include <cstdint>
#include <vector>

#include "model/moments.hpp"
#include "model/ward.hpp"

namespace neurocensus {

/// What a set of clusters has in common, and how far apart they are.
class Landscape {
 public:
  Landscape(const std::vector<Moments>& clusters, const Dataset& data, const Runner& runner);

  /// A group's means on the genes that differ most between the clusters.
  [[nodiscard]] Profile profile(const Moments& group) const;

  Moments all;
  std::vector<float> dispersions;
  std::vector<Profile> profiles;
  Distances distances;

 private:
  kernels::Mixture kernels_;
  float typical_depth_;
  std::vector<std::int32_t> genes_;
  std::vector<float> gene_dispersions_;
  std::vector<float> overall_means_;
};

struct Estimate {
  Model model;  ///< Without batch factors or misfit limits.
  Tree tree;
};

/// The M step. Means pass down the cluster tree, and each branch changes only the genes that its
/// counts show to differ. So a small cluster borrows most of its means from its relatives.
[[nodiscard]] Estimate estimate(const std::vector<Moments>& clusters, const Dataset& data,
                                const Runner& runner);

/// The penalised score, relative to one cluster: the sum of the gains at the tree's branchings.
[[nodiscard]] double tree_score(std::vector<Moments> clusters, const Tree& tree,
                                const Dataset& data, const Runner& runner);

}  // namespace neurocensus
