#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "neurocensus/cluster.hpp"
#include "runtime/basics.hpp"
#include "runtime/math.hpp"

namespace neurocensus {
namespace {

constexpr std::size_t genes_in_name = 3;

/// The gene that most sets a branch above its sibling.
struct Step {
  std::size_t gene = 0;
  float strength = -std::numeric_limits<float>::infinity();
  float midway = 0;  ///< Between the two branches' counts.
};
using Path = std::vector<Step>;

Step best_step(const std::vector<float>& own, const std::vector<float>& other, float floor,
               const Path& above) {
  Step best;
  for (std::size_t g = 0; g < own.size(); ++g) {
    const float high = own[g] + floor;
    const float low = other[g] + floor;
    const float strength = static_cast<float>(portable::log(high / low)) * std::sqrt(floor / low);
    if (strength > best.strength &&
        std::none_of(above.begin(), above.end(), [&](const Step& s) { return s.gene == g; })) {
      best = {g, strength, std::sqrt(high * low) - floor};
    }
  }
  return best;
}

/// The strongest steps above a cluster whose gene it expresses, in their order, and then its own.
Path named_steps(const Path& path, const std::vector<float>& counts) {
  Path held;
  std::copy_if(path.begin(), path.end() - 1, std::back_inserter(held),
               [&](const Step& step) { return counts[step.gene] >= step.midway; });
  while (held.size() >= genes_in_name) {
    const auto weakest = std::min_element(held.rbegin(), held.rend(),
                                          [](auto& a, auto& b) { return a.strength < b.strength; });
    held.erase(weakest.base() - 1);
  }
  held.push_back(path.back());
  return held;
}

std::vector<std::string> number_repeats(std::vector<std::string> names) {
  std::map<std::string, int> totals;
  std::map<std::string, int> seen;
  for (const std::string& name : names) ++totals[name];
  for (std::string& name : names) {
    if (totals[name] > 1) name += " (" + std::to_string(++seen[name]) + ")";
  }
  return names;
}

}  // namespace

std::vector<std::string> cluster_names(const Clustering& clustering,
                                       const std::vector<std::string>& gene_names) {
  const Model& model = clustering.model;
  const auto& joins = clustering.tree.joins;
  const std::int32_t count = model.num_clusters();
  require(length(gene_names) == model.num_genes, "There must be one name for each gene.");
  if (count == 1 || model.genes.empty()) {
    return number_repeats(std::vector<std::string>(count, "All"));
  }

  // Each node's cells, and its counts in a typical cell.
  std::vector<double> sizes(count);
  for (const std::int32_t label : clustering.cells.labels) {
    if (label != unassigned) ++sizes[label];
  }
  std::vector<std::vector<float>> profiles(count);
  for (std::int32_t k = 0; k < count; ++k) {
    for (const std::int32_t g : model.genes) {
      profiles[k].push_back(model.means[k * model.num_genes + g] *
                            static_cast<float>(model.typical_depth));
    }
  }
  for (const Join& join : joins) {
    const double size = sizes[join.left] + sizes[join.right];
    sizes.push_back(size);
    std::vector<float> mean(model.genes.size());
    for (const std::int32_t child : {join.left, join.right}) {
      const auto share = static_cast<float>(sizes[child] / size);
      for (std::size_t g = 0; g < mean.size(); ++g) mean[g] += profiles[child][g] * share;
    }
    profiles.push_back(std::move(mean));
  }
  // Counts too few to make a marker.
  const double total = std::accumulate(profiles[0].begin(), profiles[0].end(), 0.0);
  const auto floor = static_cast<float>(std::max(0.5, total / 10000));

  std::vector<Path> paths(profiles.size());
  for (auto i = joins.size(); i-- > 0;) {
    const auto [left, right, height] = joins[i];
    paths[left] = paths[right] = paths[count + i];
    paths[left].push_back(best_step(profiles[left], profiles[right], floor, paths[left]));
    paths[right].push_back(best_step(profiles[right], profiles[left], floor, paths[right]));
  }
  std::vector<std::string> names(count);
  for (std::int32_t k = 0; k < count; ++k) {
    for (const Step& step : named_steps(paths[k], profiles[k])) {
      names[k] += (names[k].empty() ? "" : ".") + gene_names[model.genes[step.gene]];
    }
  }
  return number_repeats(std::move(names));
}

}  // namespace neurocensus
