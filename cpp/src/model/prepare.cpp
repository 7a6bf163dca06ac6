#include "model/prepare.hpp"

#include <utility>

#include "model/moments.hpp"

namespace neurocensus {
namespace {

constexpr std::int64_t weight_sample_cells = 2000;

void weigh_genes(const SparseRows& sample, std::vector<float>& weights, const Runner& runner) {
  const SampleSource source(sample);
  const auto depths = source.depths(weights, runner.nested());
  const Dataset data{&source, with_counts(depths), {depths, {}}, weights, 1, {}, {}};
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

}  // namespace

Dataset prepare(const CountSource& counts, const Design& design, std::uint64_t seed,
                const Runner& runner) {
  const CellList sample = draw(chosen_cells(counts, design), weight_sample_cells, seed, 0);
  auto weights = gene_weights(counts, design);
  runner.report("Checking counts", 0, 0);
  weigh_genes(counts.fetch(sample, runner.nested()), weights, runner);
  return open_dataset(counts, design, std::move(weights), runner);
}

}  // namespace neurocensus
