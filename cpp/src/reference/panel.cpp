#include <algorithm>
#include <cmath>
#include <set>

#include "neurocensus/reference.hpp"
#include "reference/classifier.hpp"
#include "runtime/math.hpp"
#include "runtime/random.hpp"

namespace neurocensus {
namespace reference {
namespace {

constexpr std::int64_t min_candidates = 1500;
constexpr std::int64_t max_pairs = 20000;
constexpr std::int64_t trial_cells = 4000;

std::int32_t check_labels(const Model& model, const Indices& labels) {
  model.validate();
  require(length(labels) == model.num_clusters() &&
              *std::min_element(labels.begin(), labels.end()) >= 0,
          "Each cluster needs a label.");
  return count_groups(labels, length(labels), "label");
}

double normal(Random& random) {
  double sum = -6;
  for (int i = 0; i < 12; ++i) sum += random.uniform();
  return sum;
}

/// By inversion, or from a log-normal where counts are high.
double negative_binomial(double mean, double dispersion, Random& random) {
  if (mean > 200) {
    const double variance = portable::log(1 + dispersion + 1 / mean);
    return std::floor(mean * portable::exp(std::sqrt(variance) * normal(random) - variance / 2));
  }
  const double r = 1 / dispersion;
  double mass = portable::exp(-r * portable::log(1 + mean / r));
  double left = random.uniform() - mass;
  double count = 0;
  while (left > 0 && (mass > 1e-12 || count < mean)) {
    mass *= (count + r) / (count + 1) * mean / (mean + r);
    left -= mass;
    ++count;
  }
  return count;
}

/// Pairs of clusters with different labels: all, or each cluster with its nearest and some others.
std::vector<std::pair<std::int32_t, std::int32_t>> rival_pairs(const Table& means,
                                                               const Indices& labels,
                                                               const Runner& runner) {
  const auto kernels = kernels_of(runner);
  const std::int64_t count = length(means);
  const std::int64_t each = std::max<std::int64_t>(max_pairs / count, 4);
  Floats norms;
  for (const Floats& row : means) norms.push_back(kernels.dot(row.data(), row.data(), length(row)));
  std::vector<Indices> rivals(count);
  runner.for_each(count, [&](std::int64_t i, int) {
    Floats nearness(count, -1);
    for (std::int64_t j = 0; j < count; ++j) {
      const float square =
          norms[i] + norms[j] - 2 * kernels.dot(means[i].data(), means[j].data(), length(means[i]));
      if (labels[i] != labels[j]) nearness[j] = 1 / (1 + std::abs(square));
    }
    rivals[i] = highest(nearness, each);
    for (const std::int64_t j : draw(sequence<std::int64_t>(count), each / 2, 0, i)) {
      if (labels[i] != labels[j]) rivals[i].push_back(static_cast<std::int32_t>(j));
    }
  });
  std::set<std::pair<std::int32_t, std::int32_t>> pairs;
  for (std::int32_t i = 0; i < count; ++i) {
    for (const std::int32_t j : rivals[i]) pairs.insert(std::minmax(i, j));
  }
  return {pairs.begin(), pairs.end()};
}

}  // namespace
}  // namespace reference

Trial simulate_trial(const Model& model, const std::vector<std::int32_t>& labels,
                     const std::vector<std::int32_t>& genes, std::uint64_t seed,
                     const Execution& execution) {
  using namespace reference;
  constexpr double depth_spread = 0.4;
  const std::int32_t num_labels = check_labels(model, labels);
  const Runner runner(execution);
  const Model panel = model.for_genes(genes);
  const Indices telling = highest(gene_information(panel, runner), num_telling_genes);
  auto classifier = Classifier::of(panel, telling, runner);
  classifier.calibrate(panel.variation.temperature, panel.priors);

  const auto shares = by_label(Floats(model.priors.begin(), model.priors.end()), labels);
  const auto per_label =
      static_cast<double>(std::clamp<std::int64_t>(trial_cells / num_labels, 10, 400));
  Indices clusters;
  for (std::int32_t k = 0; k < model.num_clusters(); ++k) {
    clusters.insert(
        clusters.end(),
        static_cast<std::size_t>(std::ceil(per_label * model.priors[k] / shares[labels[k]])), k);
  }
  Trial trial{pick(labels, clusters), Indices(clusters.size(), unassigned)};
  runner.for_each(length(clusters), [&](std::int64_t cell, int) {
    Random random(seed, cell);
    const std::int64_t k = clusters[cell];
    const double size = cluster_depth(panel, k) * portable::exp(depth_spread * normal(random));
    Indices places;
    Floats values;
    double depth = 0;
    for (std::int32_t g = 0, next = 0; g < panel.num_genes; ++g) {
      if (panel.depth_weights[g] == 0) continue;
      const double mean = size * panel.means[k * panel.num_genes + g];
      const bool tells = next < length(telling) && telling[next] == g;
      const double count = tells ? negative_binomial(mean, panel.dispersions[g], random) : mean;
      depth += count * panel.depth_weights[g];
      if (!tells) continue;
      places.push_back(next++);
      values.push_back(static_cast<float>(count));
    }
    if (depth == 0) return;
    kernels_of(runner).log1p(values.data(), static_cast<float>(panel.typical_depth / depth),
                             length(values), values.data());
    Floats scores;
    score(classifier.weights, classifier.offsets, {places.data(), values.data(), length(values)},
          scores, runner);
    softmax(scores);
    trial.calls[cell] = argmax(by_label(scores, labels));
  });
  return trial;
}

// Two clusters are confused about as often as their distributions overlap, and each gene multiplies
// the overlap by its own Bhattacharyya coefficient. The next gene is the one that most lowers the
// sum over clusters of ln(1 + odds of confusion), to first order.
std::vector<std::int32_t> choose_panel(const Model& model, const std::vector<std::int32_t>& labels,
                                       std::int32_t count,
                                       const std::vector<std::int32_t>& required,
                                       const std::vector<std::int32_t>& allowed,
                                       const Execution& execution) {
  using namespace reference;
  require(check_labels(model, labels) > 1, "A panel needs two types or more to tell apart.");
  const Runner runner(execution);
  const auto kernels = kernels_of(runner);
  const Indices is_required = gene_slots(required, model.num_genes);
  const Indices is_allowed = gene_slots(allowed, model.num_genes);
  Floats information = gene_information(model, runner);
  for (std::int64_t g = 0; g < model.num_genes; ++g) {
    if (is_required[g] >= 0 || is_allowed[g] < 0) information[g] = -1;
  }
  Indices genes = highest(information, min_candidates + count);
  genes.insert(genes.begin(), required.begin(), required.end());
  require(count >= length(required) && count <= length(genes),
          "The panel cannot have that many genes.");

  const Profiles profiles = expected_profiles(model, genes, 1, runner);
  const auto pairs = rival_pairs(profiles.means, labels, runner);
  Table changes(genes.size());  // The relative change in each pair's overlap.
  runner.for_each(length(genes), [&](std::int64_t g, int) {
    for (const auto& [i, j] : pairs) {
      const float gap = profiles.means[i][g] - profiles.means[j][g];
      changes[g].push_back(
          gap * gap / (profiles.variances[i][g] + profiles.variances[j][g] + 2 * variance_floor));
    }
    kernels.expm1(changes[g].data(), -0.25F, length(pairs), changes[g].data());
  });
  const auto weights = balanced_weights(model);
  std::vector<double> overlaps(pairs.size(), 1);
  Indices chosen;
  while (length(chosen) < count) {
    runner.report("Choosing genes", length(chosen), count);
    auto best = static_cast<std::int32_t>(chosen.size());
    if (best >= length(required)) {
      std::vector<double> odds(weights.size(), 1);
      for (std::size_t p = 0; p < pairs.size(); ++p) {
        const auto [i, j] = pairs[p];
        odds[i] += overlaps[p] * weights[j] / weights[i];
        odds[j] += overlaps[p] * weights[i] / weights[j];
      }
      const double largest = *std::max_element(overlaps.begin(), overlaps.end());
      Floats slopes;
      for (std::size_t p = 0; p < pairs.size(); ++p) {
        const auto [i, j] = pairs[p];
        slopes.push_back(static_cast<float>(overlaps[p] / largest * weights[i] * weights[j] *
                                            (1 / odds[i] + 1 / odds[j])));
      }
      Floats gains(genes.size());
      runner.for_each(length(genes), [&](std::int64_t g, int) {
        gains[g] = -kernels.dot(slopes.data(), changes[g].data(), length(slopes));
      });
      for (const std::int32_t g : chosen) gains[g] = -1;
      best = argmax(gains);
    }
    chosen.push_back(best);
    for (std::size_t p = 0; p < pairs.size(); ++p) {
      overlaps[p] = std::max(overlaps[p] * (1 + changes[best][p]), 1e-200);
    }
  }
  return pick(genes, chosen);
}

}  // namespace neurocensus
