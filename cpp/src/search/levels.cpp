#include "search/levels.hpp"

#include <algorithm>
#include <cmath>

#include "search/tuning.hpp"

namespace neurocensus {
namespace {

/// Each type's mean point.
Sketch merged(const Sketch& sketch, const std::vector<double>& cells,
              const std::vector<Labels>& types) {
  Sketch result{std::vector<std::vector<float>>(types.size()), std::vector<float>(types.size())};
  for (std::size_t t = 0; t < types.size(); ++t) {
    const auto sizes = pick(cells, types[t]);
    const double total = std::accumulate(sizes.begin(), sizes.end(), 0.0);
    result.points[t].resize(sketch.points[0].size());
    for (const std::int32_t k : types[t]) {
      const auto share = static_cast<float>(cells[k] / total);
      result.noise[t] += share * share * sketch.noise[k];
      for (std::size_t i = 0; i < sketch.points[k].size(); ++i) {
        result.points[t][i] += share * sketch.points[k][i];
      }
    }
  }
  return result;
}

}  // namespace

Nesting nest(const Sketch& sketch, const Distances& distances, const std::vector<double>& cells,
             const Labels& types, const Runner& runner) {
  const std::int64_t count = length(cells);
  const auto members = members_of<std::int32_t>(types);
  // Joins are first listed by a cluster on each side.
  std::vector<Join> joins;
  const auto list = [&](const Tree& tree, Labels clusters, double base) {
    for (const Join& join : tree.joins) {
      joins.push_back(
          {clusters[join.left], clusters[join.right], base + std::max(join.height, 0.0)});
      clusters.push_back(clusters[join.left]);
    }
  };
  Labels firsts;
  for (const Labels& own : members) {
    Distances within;
    for (const std::int32_t k : own) within.push_back(pick(distances[k], own));
    auto shares = pick(cells, own);
    const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
    for (double& share : shares) share /= total;
    list(ward_tree(std::move(within), std::move(shares)), own, 0);
    firsts.push_back(own[0]);
  }
  std::stable_sort(joins.begin(), joins.end(),
                   [](const Join& a, const Join& b) { return a.height < b.height; });
  const Tree above = ward_tree(neurocensus::distances(merged(sketch, cells, members), runner),
                               std::vector<double>(members.size(), 1));
  list(above, firsts, joins.empty() ? 0 : joins.back().height);

  Nesting levels{{{}, sequence(count)}, {}};
  Sets sets(count);
  Labels nodes = sequence(count);
  for (const Join& join : joins) {
    const double floor = levels.tree.joins.empty() ? 0 : levels.tree.joins.back().height;
    levels.tree.joins.push_back(
        {nodes[sets.find(join.left)], nodes[sets.find(join.right)], std::max(join.height, floor)});
    sets.join(join.left, join.right);
    nodes[sets.find(join.left)] = static_cast<std::int32_t>(count + length(levels.tree.joins) - 1);
  }
  order_leaves(levels.tree, distances, cells, runner);

  // Ward's heights add up to the spread between the types.
  double unexplained = 0;
  for (const Join& join : above.joins) unexplained += join.height;
  const double allowed = (1 - tuning.class_share) * unexplained;
  std::int32_t num_classes = 1;
  for (auto join = above.joins.rbegin(); join != above.joins.rend() && unexplained > allowed;
       ++join) {
    unexplained -= join->height;
    ++num_classes;
  }
  levels.classes = cut_tree(levels.tree, num_classes);
  return levels;
}

}  // namespace neurocensus
