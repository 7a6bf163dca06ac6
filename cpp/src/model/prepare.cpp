#include "model/prepare.hpp"

#include <utility>

#include "model/moments.hpp"

namespace neurocensus {
namespace {

constexpr std::int64_t weight_sample_cells = 2000;
constexpr double seldom_share = 0.3;
/// Below this, counts are molecules.
constexpr double min_quantum = 2;

void weigh_genes(const SparseRows& sample, std::vector<float>& weights, const Runner& runner) {
  const SampleSource source(sample);
  const auto depths = source.depths(weights, runner.nested());
  const Dataset data{&source, with_counts(depths), {depths, {}}, weights, 1, {}, 1};
  if (data.used.size() < 2) return;
  const Moments all = measure(data, data.used, {}, runner);
  const auto dispersions = marginal_dispersions(all);
  double total = 0;
  double weighted = 0;
  for (std::size_t g = 0; g < weights.size(); ++g) {
    weights[g] /= static_cast<float>(1 + dispersions[g] * (all.counts[g] / all.size.cells));
    total += all.counts[g];
    weighted += static_cast<double>(weights[g]) * all.counts[g];
  }
  for (float& weight : weights) weight *= static_cast<float>(total / weighted);
}

/// A gene that is seldom seen is mostly seen as one molecule, so the lower of such genes' counts
/// tell what one molecule gives.
float counts_per_molecule(const SparseRows& sample, const std::vector<float>& weights) {
  std::vector<double> totals(weights.size());
  std::vector<double> cells(weights.size());
  for (std::size_t i = 0; i < sample.genes.size(); ++i) {
    totals[sample.genes[i]] += sample.values[i];
    cells[sample.genes[i]] += 1;
  }
  std::vector<double> sizes;
  for (std::size_t g = 0; g < weights.size(); ++g) {
    if (weights[g] > 0 && cells[g] >= 5 && cells[g] <= seldom_share * sample.num_cells()) {
      sizes.push_back(totals[g] / cells[g]);
    }
  }
  const double size = sizes.size() < 20 ? 1 : quantile(std::move(sizes), 0.25);
  return size < min_quantum ? 1 : static_cast<float>(size);
}

}  // namespace

Dataset prepare(const CountSource& counts, const Design& design, std::uint64_t seed,
                const Runner& runner) {
  const CellList sample = draw(chosen_cells(counts, design), weight_sample_cells, seed, 0);
  auto weights = gene_weights(counts, design);
  runner.report("Checking counts", 0, 0);
  const SparseRows rows = counts.fetch(sample, runner.nested());
  weigh_genes(rows, weights, runner);
  Dataset data = open_dataset(counts, design, std::move(weights), runner);
  data.quantum = counts_per_molecule(rows, data.depth_weights);
  return data;
}

}  // namespace neurocensus
