#pragma once

#include <cstdint>
#include <vector>

#include "kernels/mixture.hpp"
#include "neurocensus/tree.hpp"
#include "runtime/runner.hpp"

namespace neurocensus {

/// A square matrix over clusters.
using Distances = std::vector<std::vector<double>>;

/// A cluster's mean counts in a typical cell, on some genes, with their ln p.
struct Profile {
  std::vector<float> means;
  std::vector<float> log_p;

  Profile() = default;
  Profile(std::vector<float> typical_counts, const std::vector<float>& dispersions,
          const kernels::Mixture& kernels);
};

/// The symmetrised Kullback-Leibler divergence.
[[nodiscard]] double divergence(const Profile& first, const Profile& second,
                                const kernels::Mixture& kernels);
[[nodiscard]] Distances divergences(const std::vector<Profile>& profiles, const Runner& runner);

/// Ward's linkage for clusters of the given sizes. Branches are turned in no particular way.
[[nodiscard]] Tree ward_tree(Distances distances, std::vector<double> sizes);

/// Puts the model's clusters in the given order.
void reorder(Model& model, const std::vector<std::int32_t>& order);

/// Numbers the model's clusters from left to right in their tree, which it returns. `numbers` gets
/// each cluster's new number.
[[nodiscard]] Tree put_in_order(Model& model, std::vector<std::int32_t>& numbers,
                                const Runner& runner);

/// The `count` clusters nearest to `cluster`, nearest first, skipping infinite distances.
[[nodiscard]] std::vector<std::int32_t> nearest(const Distances& distances, std::int32_t cluster,
                                                std::int32_t count);

}  // namespace neurocensus
