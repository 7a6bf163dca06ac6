#pragma once

#include <cstdint>
#include <vector>

#include "neurocensus/tree.hpp"
#include "runtime/runner.hpp"

namespace neurocensus {

/// A square matrix over clusters.
using Distances = std::vector<std::vector<double>>;

/// `distance(i, j)` for every i > j.
template <class Distance>
[[nodiscard]] Distances all_distances(std::int64_t count, const Runner& runner,
                                      const Distance& distance) {
  Distances distances(count);
  runner.for_each(count, [&](std::int64_t i, int) { distances[i].resize(count); });
  runner.for_ranges(count, 16, [&](std::int64_t begin, std::int64_t end, int) {
    for (std::int64_t j = 0; j < end; ++j) {
      for (std::int64_t i = std::max(begin, j + 1); i < end; ++i) {
        distances[i][j] = distances[j][i] = distance(i, j);
      }
    }
  });
  return distances;
}

/// Ward's linkage for clusters of the given sizes. Branches are turned in no particular way.
[[nodiscard]] Tree ward_tree(Distances distances, std::vector<double> sizes);

/// Turns the branches so that neighbouring leaves are alike, starting from the heavier end.
void order_leaves(Tree& tree, const Distances& distances, const std::vector<double>& weights,
                  const Runner& runner);

/// Numbers the leaves from left to right, and returns each one's new number.
std::vector<std::int32_t> number_leaves(Tree& tree);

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
