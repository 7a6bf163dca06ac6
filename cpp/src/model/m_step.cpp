#include "model/m_step.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "counts/genes.hpp"
#include "kernels/dispatch.hpp"
#include "model/gain.hpp"
#include "runtime/math.hpp"

namespace neurocensus {
namespace {

/// A gene's mean on a branch leaves its parent's when they differ by this many squared standard
/// errors, and then by little at first.
constexpr float shrink_threshold = 6;
constexpr std::ptrdiff_t max_distance_genes = 3000;

/// The genes of largest chi-squared between clusters.
std::vector<std::int32_t> telling_genes(const std::vector<Moments>& clusters,
                                        const std::vector<float>& means,
                                        const std::vector<float>& dispersions) {
  std::vector<float> chi2(means.size());
  for (const Moments& cluster : clusters) {
    const float spread = cluster.view().spread;
    for (std::size_t g = 0; g < means.size(); ++g) {
      const float expected = means[g] * cluster.exposures[g];
      const float excess = cluster.counts[g] - expected;
      chi2[g] += excess * excess / ((expected + 1) * (1 + means[g] * spread * dispersions[g]));
    }
  }
  return strongest(chi2, 0, max_distance_genes);
}

}  // namespace

Landscape::Landscape(const std::vector<Moments>& clusters, const Dataset& data,
                     const Runner& runner)
    : all(clusters.front()),
      profiles(clusters.size()),
      kernels_(kernels::select<kernels::Mixture>(runner.instruction_set())),
      typical_depth_(static_cast<float>(data.typical_depth)) {
  std::vector<const Moments*> groups;
  for (const Moments& cluster : clusters) {
    if (!groups.empty()) all += cluster;
    groups.push_back(&cluster);
  }
  dispersions = pooled_dispersions(groups);
  const auto means = all.means();
  genes_ = telling_genes(clusters, means, dispersions);
  gene_dispersions_ = columns(dispersions, data.num_genes(), genes_);
  overall_means_ = columns(means, data.num_genes(), genes_);
  std::transform(clusters.begin(), clusters.end(), profiles.begin(),
                 [&](const Moments& cluster) { return profile(cluster); });
  distances = divergences(profiles, runner);
}

Profile Landscape::profile(const Moments& group) const {
  std::vector<float> counts(genes_.size());
  for (std::size_t i = 0; i < counts.size(); ++i) {
    counts[i] = typical_depth_ * (group.counts[genes_[i]] + 1) /
                (group.exposures[genes_[i]] + 1 / overall_means_[i]);
  }
  return {std::move(counts), gene_dispersions_, kernels_};
}

Estimate estimate(const std::vector<Moments>& clusters, const Dataset& data, const Runner& runner) {
  const auto kernels = kernels::select<kernels::Mixture>(runner.instruction_set());
  const auto count = static_cast<std::int32_t>(clusters.size());
  const std::int64_t num_genes = data.num_genes();
  Landscape landscape(clusters, data, runner);
  Model model;
  model.num_genes = num_genes;
  for (const Moments& cluster : clusters) {
    model.priors.push_back(cluster.size.cells / landscape.all.size.cells);
  }
  model.dispersions = std::move(landscape.dispersions);
  model.depth_weights = data.depth_weights;
  model.typical_depth = data.typical_depth;
  model.means.resize(count * num_genes);
  Tree tree = ward_tree(std::move(landscape.distances), model.priors);

  std::vector<Moments> branches;
  const auto node = [&](std::int32_t i) -> const Moments& {
    return i < count ? clusters[i] : branches[i - count];
  };
  for (const Join& join : tree.joins) branches.push_back(node(join.left) + node(join.right));
  std::vector<float> evidence(num_genes);
  std::vector<std::pair<std::int32_t, std::vector<float>>> pending;
  pending.emplace_back(2 * count - 2, landscape.all.means());
  while (!pending.empty()) {
    const auto [index, means] = std::move(pending.back());
    pending.pop_back();
    if (index < count) {
      std::copy(means.begin(), means.end(), model.means.begin() + index * num_genes);
      continue;
    }
    runner.poll();
    for (const std::int32_t child :
         {tree.joins[index - count].left, tree.joins[index - count].right}) {
      kernels.shrink_means(node(child).view(), means.data(), model.dispersions.data(),
                           shrink_threshold, num_genes,
                           pending.emplace_back(child, num_genes).second.data(), evidence.data());
    }
  }
  // With more branches, more genes pass the threshold somewhere by chance.
  const double needed = shrink_threshold + 2 * portable::log(std::max(count - 1, 1));
  for (std::int32_t g = 0; g < num_genes; ++g) {
    if (evidence[g] > needed && data.depth_weights[g] > 0) model.genes.push_back(g);
  }
  return {std::move(model), std::move(tree)};
}

double tree_score(std::vector<Moments> clusters, const Tree& tree, const Dataset& data,
                  const Runner& runner) {
  const auto kernels = kernels::select<kernels::Mixture>(runner.instruction_set());
  double score = 0;
  for (const Join& join : tree.joins) {
    runner.poll();
    score += split_gain(clusters[join.left], clusters[join.right], data, kernels);
    clusters.push_back(std::move(clusters[join.left]) + clusters[join.right]);
  }
  return score;
}

}  // namespace neurocensus
