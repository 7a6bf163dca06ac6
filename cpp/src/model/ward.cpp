#include "model/ward.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace neurocensus {

Tree ward_tree(Distances distances, std::vector<double> sizes) {
  const auto count = static_cast<std::int32_t>(sizes.size());
  for (std::int32_t i = 0; i < count; ++i) {
    for (std::int32_t j = 0; j < count; ++j) {
      distances[i][j] *= sizes[i] * sizes[j] / (sizes[i] + sizes[j]);
    }
  }
  // Each live row keeps its node, its leaves and its nearest other live row.
  std::vector<std::int32_t> live(count);
  std::iota(live.begin(), live.end(), 0);
  std::vector<std::int32_t> nodes = live;
  std::vector<std::vector<std::int32_t>> leaves(count);
  std::vector<std::int32_t> partners(count);
  // A join brings no row nearer to another, so a row that has lost its partner keeps its gap as a
  // lower bound, and looks again only when that is the least. Else ties would take cubic time.
  constexpr std::int32_t lost = -1;
  std::vector<double> gaps(count);
  const auto find_partner = [&](std::int32_t i) {
    partners[i] = i;
    for (const std::int32_t j : live) {
      if (j != i && (partners[i] == i || distances[i][j] < distances[i][partners[i]])) {
        partners[i] = j;
      }
    }
    gaps[i] = distances[i][partners[i]];
  };
  for (const std::int32_t i : live) {
    leaves[i] = {i};
    find_partner(i);
  }
  Tree tree;
  while (live.size() > 1) {
    const std::int32_t a = *std::min_element(live.begin(), live.end(),
                                             [&](auto i, auto j) { return gaps[i] < gaps[j]; });
    if (partners[a] == lost) {
      find_partner(a);
      continue;
    }
    const std::int32_t b = partners[a];
    const double height = distances[a][b];
    live.erase(std::find(live.begin(), live.end(), b));
    for (const std::int32_t k : live) {
      if (k == a) continue;
      distances[a][k] = distances[k][a] =
          ((sizes[a] + sizes[k]) * distances[a][k] + (sizes[b] + sizes[k]) * distances[b][k] -
           sizes[k] * height) /
          (sizes[a] + sizes[b] + sizes[k]);
    }
    tree.joins.push_back({nodes[a], nodes[b], height});
    nodes[a] = count + static_cast<std::int32_t>(tree.joins.size()) - 1;
    sizes[a] += sizes[b];
    leaves[a].insert(leaves[a].end(), leaves[b].begin(), leaves[b].end());
    for (const std::int32_t k : live) {
      if (partners[k] == a || partners[k] == b) partners[k] = lost;
    }
    find_partner(a);
  }
  tree.leaves = leaves[live.front()];
  return tree;
}

std::vector<std::int32_t> nearest(const Distances& distances, std::int32_t cluster,
                                  std::int32_t count) {
  const auto& row = distances[cluster];
  std::vector<std::int32_t> others;
  for (std::int32_t k = 0; k < static_cast<std::int32_t>(row.size()); ++k) {
    if (k != cluster && std::isfinite(row[k])) others.push_back(k);
  }
  const auto kept = others.begin() + std::min<std::ptrdiff_t>(count, others.end() - others.begin());
  std::partial_sort(others.begin(), kept, others.end(),
                    [&](auto i, auto j) { return std::pair(row[i], i) < std::pair(row[j], j); });
  others.erase(kept, others.end());
  return others;
}

}  // namespace neurocensus
