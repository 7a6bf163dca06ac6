#include <algorithm>
#include <utility>

#include "model/e_step.hpp"
#include "neurocensus/cluster.hpp"

namespace neurocensus {
namespace {

constexpr std::int64_t batch_sample_cells = 2000;
constexpr int batch_iterations = 2;
constexpr double factor_prior_counts = 8;
/// Wider factors could pass off a batch of an unknown type as a known one.
constexpr double max_new_factor = 3;

/// The factors under which the model best explains a sample of one batch.
std::vector<float> new_factors(Model model, const SparseRows& sample, const Runner& runner) {
  const SampleSource source(sample);
  const Cells cells{source.depths(model.depth_weights, runner.nested()),
                    std::vector<std::int32_t>(sample.num_cells())};
  std::vector<double> observed(model.num_genes);
  for (std::size_t i = 0; i < sample.genes.size(); ++i) {
    observed[sample.genes[i]] += sample.values[i];
  }
  model.batch_factors.assign(model.num_genes, 1);
  for (int iteration = 0; iteration < batch_iterations; ++iteration) {
    const auto labels =
        best_clusters(source, model, with_counts(cells.depths), cells, false, runner).labels;
    std::vector<double> depths(model.num_clusters());
    for (std::size_t cell = 0; cell < labels.size(); ++cell) {
      depths[labels[cell]] += cells.depths[cell];
    }
    std::vector<double> expected(model.num_genes, factor_prior_counts);
    for (std::int64_t k = 0; k < model.num_clusters(); ++k) {
      for (std::int64_t g = 0; g < model.num_genes; ++g) {
        expected[g] += depths[k] * model.means[k * model.num_genes + g];
      }
    }
    for (std::int64_t g = 0; g < model.num_genes; ++g) {
      const double factor = (observed[g] + factor_prior_counts) / expected[g];
      model.batch_factors[g] =
          static_cast<float>(std::clamp(factor, 1 / max_new_factor, max_new_factor));
    }
  }
  return model.batch_factors;
}

/// The model, with factors for the cells' batches that it does not have.
Model with_new_batches(Model model, const CountSource& counts, const Cells& cells,
                       const Runner& runner) {
  if (cells.batches.empty()) return model;
  const auto known = static_cast<std::int32_t>(model.batch_factors.size() / model.num_genes);
  std::vector<CellList> samples(
      std::max(count_groups(cells.batches, counts.num_cells(), "batch") - known, 0));
  for (std::int64_t cell = 0; cell < counts.num_cells(); ++cell) {
    if (cells.batches[cell] >= known && cells.depths[cell] > 0) {
      samples[cells.batches[cell] - known].push_back(cell);
    }
  }
  for (CellList& sample : samples) sample = draw(sample, batch_sample_cells, 0, 0);
  std::vector<std::vector<float>> factors(samples.size());
  for_each_sample(counts, samples, runner, [&](std::int64_t b, const SparseRows& sample) {
    factors[b] = new_factors(model, sample, runner);
  });
  for (const auto& row : factors) {
    model.batch_factors.insert(model.batch_factors.end(), row.begin(), row.end());
  }
  return model;
}

}  // namespace

Assignment assign(const CountSource& counts, const Model& model,
                  const std::vector<std::int32_t>& batches, const Execution& execution) {
  model.validate();
  require(model.num_genes == counts.num_genes(), "The model and the counts have different genes.");
  const Runner runner(execution);
  runner.report("Checking counts", 0, 0);
  const Cells cells{counts.depths(model.depth_weights, runner.nested()), batches};
  runner.report("Assigning cells", 0, 0);
  Assignment result = best_clusters(counts, with_new_batches(model, counts, cells, runner),
                                    with_counts(cells.depths), cells, true, runner);
  for (std::size_t cell = 0; cell < cells.depths.size() && !model.misfit_limits.empty(); ++cell) {
    const std::int32_t label = result.labels[cell];
    if (label == unassigned || result.misfits[cell] <= model.misfit_limits[label]) continue;
    result.runners_up[cell] = std::exchange(result.labels[cell], unassigned);
    result.probabilities[cell] = 0;
  }
  return result;
}

}  // namespace neurocensus
