#include "model/m_step.hpp"

#include <algorithm>
#include <array>

#include "kernels/dispatch.hpp"
#include "kernels/mixture.hpp"
#include "runtime/math.hpp"

namespace neurocensus {
namespace {

/// A gene's mean on a branch leaves its parent's when they differ by this many squared standard
/// errors, and then by little at first.
constexpr float shrink_threshold = 6;
/// Genes pass through the tree this many at a time.
constexpr std::int64_t tile = 128;

/// A branch's molecules and depth, for a tile of genes.
struct Branch {
  std::array<float, tile> counts{};
  std::array<float, tile> exposures{};
  std::array<float, tile> means{};
  double square_depth = 0;

  [[nodiscard]] kernels::GroupView view() const {
    return {counts.data(), exposures.data(), static_cast<float>(square_depth / exposures[0])};
  }
};

}  // namespace

Estimate estimate(const Profiles& clusters, const Tree& tree, const Dataset& data,
                  const Runner& runner) {
  const auto kernels = kernels::select<kernels::Mixture>(runner.instruction_set());
  const std::int64_t count = clusters.size();
  const std::int64_t num_genes = clusters.num_genes();
  Estimate result{{}, std::vector<double>(num_genes)};
  Model& model = result.model;
  model.num_genes = num_genes;
  model.priors = clusters.cells();
  const double cells = std::accumulate(model.priors.begin(), model.priors.end(), 0.0);
  for (double& prior : model.priors) prior /= cells;
  model.dispersions = clusters.dispersions;
  model.depth_weights = data.depth_weights;
  model.batch_factors = clusters.factors;
  model.typical_depth = clusters.typical_depth;
  runner.resize(model.means, count * num_genes);
  std::vector<float> evidence(num_genes);
  std::vector<std::vector<Branch>> trees(runner.num_threads());
  runner.for_ranges(num_genes, tile, [&](std::int64_t begin, std::int64_t end, int thread) {
    const std::int64_t size = end - begin;
    const float* dispersions = &model.dispersions[begin];
    std::vector<Branch>& nodes = trees[thread];
    nodes.resize(2 * count - 1);
    for (std::int64_t k = 0; k < count; ++k) {
      const Profile& group = clusters.groups[k];
      const auto depth = static_cast<float>(group.depth / clusters.quantum);
      for (std::int64_t g = 0; g < size; ++g) nodes[k].counts[g] = depth * group.rates[begin + g];
      nodes[k].exposures.fill(depth);
      nodes[k].square_depth = group.square_depth / (clusters.quantum * clusters.quantum);
    }
    for (std::int64_t i = 0; i < count - 1; ++i) {
      const Branch& left = nodes[tree.joins[i].left];
      const Branch& right = nodes[tree.joins[i].right];
      Branch& both = nodes[count + i];
      std::array<float, tile> gains{};
      kernels.split_gains(left.view(), right.view(), dispersions, size, gains.data());
      for (std::int64_t g = 0; g < size; ++g) {
        result.gene_gains[begin + g] += std::max(gains[g], 0.0F);
        both.counts[g] = left.counts[g] + right.counts[g];
      }
      both.exposures.fill(left.exposures[0] + right.exposures[0]);
      both.square_depth = left.square_depth + right.square_depth;
    }
    Branch& root = nodes.back();
    // Half a count keeps every mean above zero.
    for (std::int64_t g = 0; g < size; ++g) {
      root.means[g] = (root.counts[g] + 0.5F) / root.exposures[g];
    }
    for (std::int64_t i = count - 2; i >= 0; --i) {
      for (const std::int32_t child : {tree.joins[i].left, tree.joins[i].right}) {
        kernels.shrink_means(nodes[child].view(), nodes[count + i].means.data(), dispersions,
                             shrink_threshold, size, nodes[child].means.data(), &evidence[begin]);
      }
    }
    for (std::int64_t k = 0; k < count; ++k) {
      std::copy_n(nodes[k].means.begin(), size, &model.means[k * num_genes + begin]);
    }
  });
  // With more branches, more genes pass the threshold somewhere by chance.
  const double needed = shrink_threshold + 2 * portable::log(std::max<double>(count - 1, 1));
  for (std::int32_t g = 0; g < num_genes; ++g) {
    if (evidence[g] > needed && data.depth_weights[g] > 0) model.genes.push_back(g);
  }
  return result;
}

}  // namespace neurocensus
