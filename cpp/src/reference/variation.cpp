#include "reference/variation.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "factors/principal.hpp"

#include "runtime/math.hpp"

namespace neurocensus {
namespace reference {
namespace {

constexpr float ratio_prior = 0.005F;
constexpr std::int64_t num_factors = Variation::num_factors;

/// Factors are found on the telling genes. Every gene is then regressed on them, for panels.
Floats fit_loadings(const SparseRows& logs, const std::vector<CellList>& groups,
                    const Indices& genes, const Floats& variances, const Runner& runner) {
  CellList cells;
  std::vector<std::int64_t> offsets{0};
  for (const CellList& group : groups) {
    cells.insert(cells.end(), group.begin(), group.end());
    offsets.push_back(length(cells));
  }
  Floats scales = variances;
  for (float& scale : scales) scale = 1 / std::sqrt(scale + variance_floor);
  SparseRows standard = submatrix(logs, cells, genes);
  for (std::size_t i = 0; i < standard.values.size(); ++i) {
    standard.values[i] *= scales[genes[standard.genes[i]]];
  }
  double noise = 0;
  for (const std::int32_t g : genes) {
    noise += variances[g] * scales[g] * scales[g] / static_cast<double>(genes.size());
  }
  const PrincipalAxes axes = principal_axes(standard, offsets, num_factors, 0, runner);

  Floats loadings(logs.num_genes * num_factors);
  for (std::int64_t i = 0; i < length(cells); ++i) {
    std::array<float, num_factors> scores{};
    std::copy_n(&axes.scores[i * axes.width], num_factors, scores.begin());
    const Row row = logs.row(cells[i]);
    for (std::int64_t j = 0; j < row.size; ++j) {
      float* sums = &loadings[row.genes[j] * num_factors];
      const float value = row.values[j];
      for (std::int64_t r = 0; r < num_factors; ++r) sums[r] += value * scores[r];
    }
  }
  for (std::int64_t r = 0; r < num_factors; ++r) {
    const double variance = axes.variances[r];
    const bool kept = r < length(genes) / 2 && variance > noise;
    const double factor =
        kept ? std::sqrt(variance - noise) / variance / static_cast<double>(cells.size()) : 0;
    for (std::int64_t g = 0; g < logs.num_genes; ++g) {
      // Further digits are noise, and would not compress.
      float& loading = loadings[g * num_factors + r];
      loading = static_cast<float>(rounded<9>(loading * factor * scales[g]));
    }
  }
  return loadings;
}

}  // namespace

Floats pooled_variances(const Profiles& observed, const std::vector<CellList>& groups) {
  double freedom = 0;
  for (const CellList& group : groups) {
    freedom += std::max(static_cast<double>(group.size()) - 1, 0.0);
  }
  Floats pooled(observed.variances.front().size());
  for (std::size_t k = 0; k < groups.size(); ++k) {
    add_scaled(pooled, static_cast<double>(groups[k].size()) / std::max(freedom, 1.0),
               observed.variances[k]);
  }
  return pooled;
}

void fit_variation(Model& model, const SparseRows& logs, const std::vector<CellList>& groups,
                   const Runner& runner) {
  const auto kernels = kernels_of(runner);
  Indices clusters;
  double cells = 0;
  for (std::int32_t k = 0; k < length(groups); ++k) {
    if (groups[k].size() < 2) continue;
    clusters.push_back(k);
    cells += static_cast<double>(groups[k].size());
  }
  if (clusters.empty()) return;
  const auto present = pick(groups, clusters);
  Profiles profiles = observed_profiles(logs, present, runner);
  const Floats variances = pooled_variances(profiles, present);
  runner.for_each(length(clusters), [&](std::int64_t i, int) {
    const double depth = cluster_depth(model, clusters[i]);
    kernels.log_moments(&model.means[clusters[i] * model.num_genes], model.dispersions.data(),
                        static_cast<float>(depth), static_cast<float>(model.typical_depth / depth),
                        model.num_genes, profiles.means[i].data(), profiles.variances[i].data());
  });
  Floats& ratios = model.variation.ratios = Floats(model.num_genes);
  for (std::size_t i = 0; i < present.size(); ++i) {
    add_scaled(ratios, static_cast<double>(present[i].size()) / cells, profiles.variances[i]);
  }
  for (std::int64_t g = 0; g < model.num_genes; ++g) {
    ratios[g] = (variances[g] + ratio_prior) / (ratios[g] + ratio_prior);
  }
  const Indices genes = highest(gene_information(model, runner), num_telling_genes);
  model.variation.loadings = fit_loadings(logs, present, genes, variances, runner);
}

}  // namespace reference

void learn_variation(Model& model, const Dataset& data, const std::vector<CellList>& members,
                     const Runner& runner) {
  constexpr std::int64_t sample_cells = 2000;
  constexpr std::int64_t sample_clusters = 60;
  constexpr std::int64_t depth_cells = 200;
  model.variation = {};
  for (const CellList& cells : members) {
    const CellList some = draw(cells, depth_cells, 0, 0);
    double sum = 0;
    for (const std::int64_t cell : some) sum += portable::log(data.cells.depths[cell]);
    const double depth =
        some.empty() ? model.typical_depth : portable::exp(sum / static_cast<double>(some.size()));
    model.variation.depths.push_back(static_cast<float>(depth));
    model.variation.sizes.push_back(std::max(static_cast<float>(cells.size()), 1.0F));
  }
  const CellList clusters = draw(sequence<std::int64_t>(length(members)), sample_clusters, 0, 0);
  std::int64_t total = 0;
  for (const std::int64_t k : clusters) total += length(members[k]);
  std::vector<CellList> groups(members.size());
  CellList cells;
  for (const std::int64_t k : clusters) {
    groups[k] = draw(members[k], 2 + sample_cells * length(members[k]) / total, 0, k);
    cells.insert(cells.end(), groups[k].begin(), groups[k].end());
  }
  std::sort(cells.begin(), cells.end());
  for (CellList& group : groups) {
    for (std::int64_t& cell : group) {
      cell = std::lower_bound(cells.begin(), cells.end(), cell) - cells.begin();
    }
  }
  SparseRows logs = data.counts->fetch(cells, runner.nested());
  reference::take_logs(logs, pick(data.cells.depths, cells), model.typical_depth, runner);
  reference::fit_variation(model, logs, groups, runner);
}

}  // namespace neurocensus
