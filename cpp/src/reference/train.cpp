#include <algorithm>
#include <cmath>

#include "counts/scaled.hpp"
#include "model/prepare.hpp"
#include "neurocensus/reference.hpp"
#include "reference/classifier.hpp"
#include "reference/variation.hpp"
#include "runtime/math.hpp"

namespace neurocensus {
namespace reference {
namespace {

constexpr std::int64_t sample_cells = 20000;
constexpr double sample_counts = 1e7;
constexpr std::int64_t cells_per_label = 200;
constexpr std::int64_t min_component_cells = 25;
constexpr double min_explained = 0.04;
/// A part that stands well apart may be smaller.
constexpr std::int64_t min_distinct_cells = 4;
constexpr double distinct_explained = 0.2;
constexpr std::int64_t num_folds = 5;
/// Folds are left out in turn until so many cells have been tried.
constexpr std::int64_t enough_held_out = 1500;
constexpr double bytes_per_mean = 32;

/// The sampled cells, and the components that their labels are cut into.
struct Sample {
  SparseRows logs;
  Floats depths;
  std::vector<CellList> components;
};

/// By moments within groups, as a ratio of sums over groups in which no high mean dominates.
Floats fit_dispersions(const SparseRows& counts, const Floats& depths,
                       const std::vector<CellList>& groups, double typical_depth) {
  constexpr double usual = 0.3;
  const double prior = 10 / typical_depth;
  std::vector<double> excess(counts.num_genes, usual * prior);
  std::vector<double> expected(counts.num_genes, prior);
  for (const CellList& group : groups) {
    std::vector<std::pair<double, double>> sums(counts.num_genes);
    double depth = 0;
    for (const std::int64_t cell : group) {
      const Row row = counts.row(cell);
      const double inverse = 1.0 / depths[cell];
      depth += depths[cell];
      for (std::int64_t i = 0; i < row.size; ++i) {
        sums[row.genes[i]].first += row.values[i];
        sums[row.genes[i]].second += row.values[i] * (row.values[i] - 1) * inverse;
      }
    }
    for (std::int64_t g = 0; g < counts.num_genes; ++g) {
      const auto [sum, pairs] = sums[g];
      if (sum == 0) continue;
      const double poisson = std::max(sum * (sum - 1), 0.0) / depth;
      const double scale = 1 + sum / static_cast<double>(group.size());
      excess[g] += (pairs - poisson) / (scale * scale);
      expected[g] += poisson / (scale * scale);
    }
  }
  Floats dispersions;
  for (std::int64_t g = 0; g < counts.num_genes; ++g) {
    dispersions.push_back(static_cast<float>(std::clamp(excess[g] / expected[g], 0.02, 20.0)));
  }
  return dispersions;
}

/// Each group's mean y, drawn towards the mean of all by as much as may be noise.
Table shrunken_means(const SparseRows& logs, const std::vector<CellList>& groups,
                     const Runner& runner) {
  Profiles observed = observed_profiles(logs, groups, runner);
  const Floats within = pooled_variances(observed, groups);
  std::vector<double> sizes;
  for (const CellList& group : groups) sizes.push_back(static_cast<double>(group.size()));
  const double total = std::accumulate(sizes.begin(), sizes.end(), 0.0);
  const Floats centre = average(observed.means, sizes);
  Floats between(logs.num_genes);
  add_scaled(between, (1 - static_cast<double>(groups.size())) / total, within);
  for (std::size_t k = 0; k < groups.size(); ++k) {
    add_scaled(observed.means[k], -1, centre);
    const auto share = static_cast<float>(sizes[k] / total);
    for (std::int64_t g = 0; g < logs.num_genes; ++g) {
      between[g] += share * observed.means[k][g] * observed.means[k][g];
    }
  }
  runner.for_each(length(groups), [&](std::int64_t k, int) {
    for (std::int64_t g = 0; g < logs.num_genes; ++g) {
      float& mean = observed.means[k][g];
      const float noise = within[g] / static_cast<float>(sizes[k]);
      const float signal =
          std::max({between[g], 0.002F * within[g], mean * mean - 3 * noise, 1e-9F});
      mean = std::max(centre[g] + mean * signal / (signal + noise), 0.0F) + 1e-4F;
    }
  });
  return std::move(observed.means);
}

/// Sets the means and variation from some of the sample's rows. The means are those under which
/// the negative binomial has the observed mean of y, so that a few bursts do not move them.
void fit(Model& model, const Sample& sample, const std::vector<CellList>& groups,
         const Runner& runner) {
  constexpr int iterations = 3;
  const auto kernels = kernels_of(runner);
  const std::int64_t size = model.num_genes;
  Table targets = shrunken_means(sample.logs, groups, runner);
  model.means.resize(groups.size() * size);
  model.variation.sizes = model.variation.depths = Floats(groups.size());
  runner.for_each(length(groups), [&](std::int64_t k, int) {
    double log_depths = 0;
    for (const std::int64_t cell : groups[k]) log_depths += portable::log(sample.depths[cell]);
    const float cells = model.variation.sizes[k] = static_cast<float>(groups[k].size());
    const float depth = model.variation.depths[k] =
        static_cast<float>(portable::exp(log_depths / cells));
    const auto typical = static_cast<float>(model.typical_depth);
    Floats target = std::move(targets[k]);
    kernels.expm1(target.data(), 1, size, target.data());
    float* rates = &model.means[k * size];
    for (std::int64_t g = 0; g < size; ++g) rates[g] = target[g] / typical;
    Floats reached(size);
    Floats unused(size);
    for (int iteration = 0; iteration < iterations; ++iteration) {
      kernels.log_moments(rates, model.dispersions.data(), depth, typical / depth, size,
                          reached.data(), unused.data());
      kernels.expm1(reached.data(), 1, size, reached.data());
      for (std::int64_t g = 0; g < size; ++g) rates[g] *= std::min(target[g] / reached[g], 4.0F);
    }
  });
  model.genes = highest(gene_information(model, runner), num_telling_genes);
  fit_variation(model, sample.logs, groups, runner);
}

/// The log-likelihoods of cells under models that were fitted without them.
Table cross_validate(Training& training, const Sample& sample, const Runner& runner) {
  Table scores;
  for (std::int64_t fold = 0; fold < num_folds && length(scores) < enough_held_out; ++fold) {
    std::vector<CellList> kept(sample.components.size());
    CellList held;
    for (std::int64_t k = 0; k < length(kept); ++k) {
      const CellList& cells = sample.components[k];
      for (std::int64_t i = 0; i < length(cells); ++i) {
        const bool out = cells.size() > 1 && i % num_folds == fold;
        (out ? held : kept[k]).push_back(cells[i]);
        if (out) training.held_out.truths.push_back(training.labels[k]);
      }
    }
    if (held.empty()) break;
    fit(training.model, sample, kept, runner);
    const auto classifier = Classifier::of(training.model, training.model.genes, runner);
    const SparseRows rows = submatrix(sample.logs, held, training.model.genes);
    for (std::int64_t i = 0; i < rows.num_cells(); ++i) {
      score(classifier.weights, classifier.offsets, rows.row(i), scores.emplace_back(), runner);
    }
  }
  return scores;
}

/// Sets the temperature with the best Brier score on held-out cells, or up to twice that if
/// confident calls are still too often wrong. Records the calls.
void calibrate(Training& training, const Table& scores, const Runner& runner) {
  constexpr int num_steps = 20;
  constexpr int steps_to_double = 3;
  constexpr double step = 1.26;
  constexpr double confident = 0.9;
  constexpr double allowed_errors = 0.06;
  if (scores.empty()) return;
  struct Outcome {
    double temperature = 1;
    double loss = 0;
    double excess_errors = 0;
    Indices calls;
  };
  Floats log_priors;
  for (const double prior : training.model.priors) {
    log_priors.push_back(static_cast<float>(portable::log(prior)));
  }
  std::vector<Outcome> outcomes(num_steps);
  for (int i = 1; i < num_steps; ++i) outcomes[i].temperature = step * outcomes[i - 1].temperature;
  runner.for_each(num_steps, [&](std::int64_t i, int) {
    Outcome& outcome = outcomes[i];
    for (std::size_t cell = 0; cell < scores.size(); ++cell) {
      Floats posterior = log_priors;
      add_scaled(posterior, 1 / outcome.temperature, scores[cell]);
      softmax(posterior);
      posterior = by_label(posterior, training.labels);
      const std::int32_t truth = training.held_out.truths[cell];
      const std::int32_t call = outcome.calls.emplace_back(argmax(posterior));
      outcome.loss +=
          kernels_of(runner).dot(posterior.data(), posterior.data(), length(posterior)) -
          2 * posterior[truth];
      if (posterior[call] >= confident) {
        outcome.excess_errors += (call == truth ? 0 : 1) - allowed_errors;
      }
    }
  });
  auto best = std::min_element(outcomes.begin(), outcomes.end() - steps_to_double,
                               [](const Outcome& a, const Outcome& b) { return a.loss < b.loss; });
  for (int i = 0; i < steps_to_double && best->excess_errors > 0; ++i) ++best;
  training.model.variation.temperature = best->temperature;
  training.held_out.calls = best->calls;
}

/// Fetches the sample and cuts it into components. Sets their labels and priors, and dispersions.
Sample take_sample(Training& training, const Dataset& data, const Indices& labels,
                   std::int32_t num_labels, std::uint64_t seed, const Runner& runner) {
  const Indices used_labels = pick(labels, data.used);
  const double density =
      counts_per_cell(*data.counts, data.used, sequence(data.num_genes()), runner);
  const auto affordable =
      std::min(sample_cells, static_cast<std::int64_t>(sample_counts / (density + 1)));
  const auto per_label =
      std::clamp<std::int64_t>(2 * sample_cells / num_labels, 20, cells_per_label);
  const CellList cells = pick(data.used, draw_groups(used_labels, affordable, per_label, seed));
  std::vector<CellList> groups(num_labels);
  for (std::int64_t i = 0; i < length(cells); ++i) groups[labels[cells[i]]].push_back(i);
  for (const CellList& group : groups) {
    require(!group.empty(), "Every label needs a cell with counts.");
  }

  const SparseRows counts = data.counts->fetch(cells, runner.nested());
  Sample sample{counts, pick(data.cells.depths, cells), {}};
  take_logs(sample.logs, sample.depths, data.typical_depth, runner);
  // The finer the taxonomy, the less there is to find inside a label.
  const int max_depth = num_labels <= 100 ? 4 : static_cast<int>(num_labels <= 500);
  const auto parts = subdivide(
      sample.logs, groups,
      [&](const Cut& cut) {
        const double explained = cut.explained - 2 / static_cast<double>(cut.cells);
        return cut.depth < max_depth &&
               ((explained > min_explained && cut.smaller >= min_component_cells) ||
                (explained > distinct_explained && cut.smaller >= min_distinct_cells));
      },
      runner);
  std::vector<double> shares(num_labels);
  for (const std::int32_t label : used_labels) ++shares[label];
  for (std::int32_t label = 0; label < num_labels; ++label) {
    for (const CellList& part : parts[label]) {
      sample.components.push_back(part);
      training.labels.push_back(label);
      training.model.priors.push_back(
          shares[label] * static_cast<double>(part.size()) /
          static_cast<double>(groups[label].size() * used_labels.size()));
    }
  }
  require_memory(bytes_per_mean * static_cast<double>(length(training.labels) * data.num_genes()),
                 num_labels, "labels");
  training.model.dispersions =
      fit_dispersions(counts, sample.depths, sample.components, data.typical_depth);
  return sample;
}

}  // namespace
}  // namespace reference

Training train(const CountSource& counts, const std::vector<std::int32_t>& labels,
               const Design& design, std::uint64_t seed, const Execution& execution) {
  using namespace reference;
  const std::int32_t num_labels = count_groups(labels, counts.num_cells(), "label");
  require(num_labels > 0 && num_labels <= counts.num_cells(),
          "Every label needs a cell with counts.");
  const Runner runner(execution);
  const Dataset data = prepare(counts, with_groups_only(design, labels), seed, runner);
  Training training;
  training.model.num_genes = data.num_genes();
  training.model.depth_weights = data.depth_weights;
  training.model.typical_depth = data.typical_depth;
  runner.report("Sampling each label", 0, 0);
  const Sample sample = take_sample(training, data, labels, num_labels, seed, runner);
  runner.report("Trying held-out cells", 0, 0);
  calibrate(training, cross_validate(training, sample, runner), runner);
  runner.report("Fitting the model", 0, 0);
  fit(training.model, sample, sample.components, runner);
  training.model.validate();
  return training;
}

Model model_of_means(const std::vector<float>& means, std::int64_t num_genes) {
  constexpr float dispersion = 0.5;
  constexpr double background = 1e-3;
  require(num_genes > 0 && !means.empty() && length(means) % num_genes == 0,
          "The means are not a table.");
  require(
      std::all_of(means.begin(), means.end(), [](float m) { return m >= 0 && std::isfinite(m); }),
      "Mean counts must be finite, and not negative.");
  const std::int64_t count = length(means) / num_genes;
  Model model;
  model.num_genes = num_genes;
  model.priors.assign(count, 1 / static_cast<double>(count));
  model.dispersions.assign(num_genes, dispersion);
  model.depth_weights.assign(num_genes, 1);
  for (auto row = means.begin(); row != means.end(); row += num_genes) {
    const double total = std::accumulate(row, row + num_genes, 0.0);
    require(total > 0, "Every class needs a mean above zero.");
    model.variation.depths.push_back(static_cast<float>(total));
    for (std::int64_t g = 0; g < num_genes; ++g) {
      model.means.push_back(
          static_cast<float>(row[g] / total + background / static_cast<double>(num_genes)));
    }
  }
  model.typical_depth = reference::quantile(model.variation.depths, 0.5);
  model.genes = reference::highest(reference::gene_information(model, Runner({})),
                                   reference::num_telling_genes);
  model.validate();
  return model;
}

}  // namespace neurocensus
