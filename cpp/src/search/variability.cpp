#include "search/variability.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "runtime/math.hpp"
#include "search/tuning.hpp"

namespace neurocensus {
namespace {

/// Batches with fewer cells in the sample are taken as one.
constexpr std::int64_t min_batch_cells = 10;

/// A smooth function of a positive number, tabulated at eight places in each octave.
class Curve {
 public:
  template <class Function>
  explicit Curve(const Function& function) {
    for (std::int32_t i = first; i <= last; ++i) {
      values_.push_back(function(bit_cast<float>(i << 20)));
    }
  }
  [[nodiscard]] double operator()(float x) const {
    const std::int32_t bits = std::clamp(bit_cast<std::int32_t>(x), first << 20, (last << 20) - 1);
    const double* at = &values_[(bits >> 20) - first];
    return at[0] + (at[1] - at[0]) * (bits & 0xfffff) * 0x1p-20;
  }

 private:
  static constexpr std::int32_t first = (127 - 16) * 8;
  static constexpr std::int32_t last = (127 + 16) * 8;
  std::vector<double> values_;
};

/// The variance of the square root of a Poisson count, over its mean.
double poisson_root_variance(double mean) {
  if (mean > 60) return (0.25 + 3 / (32 * mean)) / mean;
  double mass = portable::exp(-mean);
  double root = 0;
  for (int x = 1; x < 3 * mean + 20; ++x) root += (mass *= mean / x) * std::sqrt(x);
  return 1 - root * root / mean;
}

/// By a gene's mean, the variance of its root that counting alone would give in this sample.
Curve counting_noise(const Plan& plan) {
  static const Curve poisson(poisson_root_variance);
  constexpr int num_sizes = 8;
  auto sorted = plan.sizes;
  std::sort(sorted.begin(), sorted.end());
  return Curve([&](float mean) {
    double root = 0;
    double total = 0;
    for (int i = 0; i < num_sizes; ++i) {
      const float size = sorted[(2 * i + 1) * sorted.size() / (2 * num_sizes)];
      root += size / (size + 1) * std::sqrt(1 - poisson(mean * size));
      total += size / (size + 1);
    }
    return mean * (1 - root * root / (total * total));
  });
}

}  // namespace

Plan::Plan(const Cells& cells) : usual_depth(quantile(cells.depths, 0.5)) {
  double total = 0;
  std::map<std::int32_t, std::vector<std::int32_t>> members;
  for (std::int32_t i = 0; i < length(cells.depths); ++i) {
    const float size = sizes.emplace_back(cells.depths[i] / usual_depth);
    total += weights.emplace_back(size / (size + 1));
    members[cells.batch(i)].push_back(i);
  }
  for (float& weight : weights) weight *= static_cast<float>(length(weights) / total);
  std::vector<std::int32_t> rest;
  for (const auto& [batch, own] : members) {
    if (length(own) >= min_batch_cells) {
      add_batch(own);
    } else {
      rest.insert(rest.end(), own.begin(), own.end());
    }
  }
  if (!rest.empty()) add_batch(rest);
}

void Plan::add_batch(const std::vector<std::int32_t>& own) {
  const auto batch = static_cast<std::int32_t>(batch_weights.size());
  batch_weights.push_back(0);
  for (std::int64_t i = 0; i < length(own); ++i) {
    if (i % chunk_cells == 0) chunks.push_back({batch, {}});
    chunks.back().cells.push_back(own[i]);
    batch_weights[batch] += weights[own[i]];
  }
}

GeneSpread measure_spread(const Plan& plan, std::int64_t num_genes, const Runner& runner,
                          const std::function<void(std::int32_t, float*)>& add) {
  const std::int64_t num_chunks = length(plan.chunks);
  const std::int64_t wave = std::min<std::int64_t>(num_chunks, 2 * runner.num_threads());
  std::vector<std::vector<float>> parts(wave);
  std::vector<double> values(num_genes), roots(num_genes), squares(num_genes), batch(num_genes);
  GeneSpread spread{{}, {}, {}, std::vector<float>(num_genes)};
  for (std::int64_t first = 0; first < num_chunks; first += wave) {
    const std::int64_t count = std::min(wave, num_chunks - first);
    runner.for_each(count, [&](std::int64_t i, int) {
      parts[i].assign(4 * num_genes, 0);
      for (const std::int32_t cell : plan.chunks[first + i].cells) add(cell, parts[i].data());
    });
    for (std::int64_t i = 0; i < count; ++i) {
      for (std::int64_t g = 0; g < num_genes; ++g) {
        values[g] += parts[i][4 * g];
        batch[g] += parts[i][4 * g + 1];
        spread.detected[g] += parts[i][4 * g + 2];
      }
      const std::int32_t own = plan.chunks[first + i].batch;
      if (first + i + 1 < num_chunks && plan.chunks[first + i + 1].batch == own) continue;
      const double inverse = 1 / plan.batch_weights[own];
      for (std::int64_t g = 0; g < num_genes; ++g) {
        roots[g] += batch[g];
        squares[g] += batch[g] * batch[g] * inverse;
        batch[g] = 0;
      }
    }
  }
  const auto cells = static_cast<double>(plan.sizes.size());
  const double freedom = std::max(cells - static_cast<double>(plan.batch_weights.size()), 1.0);
  for (auto* array : {&spread.means, &spread.mean_roots, &spread.variances}) {
    array->resize(num_genes);
  }
  for (std::int64_t g = 0; g < num_genes; ++g) {
    spread.means[g] = static_cast<float>(values[g] / cells);
    spread.mean_roots[g] = static_cast<float>(roots[g] / cells);
    spread.variances[g] = static_cast<float>(std::max((values[g] - squares[g]) / freedom, 0.0));
  }
  return spread;
}

Variability::Variability(const SparseRows& sample, const Plan& plan, const Dataset& data,
                         const Runner& runner)
    : weights(sample.num_genes), promise(sample.num_genes, -1) {
  const auto kernels = kernels::select<kernels::Points>(runner.instruction_set());
  spread = measure_spread(plan, sample.num_genes, runner, [&](auto cell, float* sums) {
    const Row row = sample.row(cell);
    kernels.add_roots(sums, row.genes, row.values, row.size, 1 / (plan.sizes[cell] * data.quantum),
                      plan.weights[cell]);
  });
  const Curve noise = counting_noise(plan);
  for (std::size_t g = 0; g < weights.size(); ++g) {
    const float cells = spread.detected[g];
    if (cells < 3 || data.depth_weights[g] == 0) continue;
    const float ratio = spread.variances[g] / static_cast<float>(noise(spread.means[g]));
    if (ratio < 0.01F) continue;
    promise[g] = (ratio - 1) * std::sqrt(cells / (cells + static_cast<float>(tuning.few_cells)));
    weights[g] = std::sqrt(std::sqrt(std::max(1 - 1 / ratio, 0.02F)));
  }
}

Roots Variability::roots(const std::vector<std::int32_t>& chosen, float usual_depth,
                         float quantum) const {
  Roots roots(length(weights), usual_depth, quantum);
  for (const std::int32_t g : chosen) {
    roots.add(g, spread.means[g],
              spread.mean_roots[g] + tuning.clip * std::sqrt(spread.variances[g]));
  }
  return roots;
}

}  // namespace neurocensus
