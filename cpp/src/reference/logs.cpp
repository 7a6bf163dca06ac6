#include "reference/logs.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "factors/principal.hpp"

namespace neurocensus::reference {
namespace {

constexpr double assumed_size = 100;
constexpr int num_components = 24;
constexpr std::int64_t num_variable_genes = 1000;
constexpr int cut_iterations = 6;

/// Two means, started from the first principal axis. Returns the share of variance explained.
double bisect(const Table& points, const CellList& cells, std::array<CellList, 2>& sides,
              const kernels::Reference& kernels) {
  Table centred = pick(points, cells);
  const Floats centre = average(centred, std::vector<double>(cells.size(), 1));
  const auto dot = [&](const Floats& a, const Floats& b) {
    return kernels.dot(a.data(), b.data(), length(a));
  };
  double total = 0;
  for (Floats& point : centred) {
    add_scaled(point, -1, centre);
    total += dot(point, point);
  }
  if (total < 1e-6) return 0;
  Floats axis(centre.size(), 1);
  for (int iteration = 0; iteration < cut_iterations; ++iteration) {
    Floats next(axis.size());
    for (const Floats& point : centred) add_scaled(next, dot(point, axis) / total, point);
    axis = next;
  }
  double threshold = 0;
  double explained = 0;
  for (int iteration = 0; iteration < cut_iterations; ++iteration) {
    sides = {};
    Floats sum(axis.size());
    for (std::size_t i = 0; i < cells.size(); ++i) {
      const bool above = dot(centred[i], axis) > threshold;
      sides[above ? 1 : 0].push_back(cells[i]);
      if (above) add_scaled(sum, 1, centred[i]);
    }
    if (sides[0].empty() || sides[1].empty()) return 0;
    // The sides' means are sum/upper and -sum/lower.
    const auto lower = static_cast<double>(sides[0].size());
    const auto upper = static_cast<double>(sides[1].size());
    axis = sum;
    threshold = dot(sum, sum) * (1 / upper - 1 / lower) / 2;
    explained = dot(sum, sum) * (1 / upper + 1 / lower) / total;
  }
  return explained;
}

}  // namespace

Floats average(const Table& rows, const std::vector<double>& weights) {
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  Floats mean(rows.front().size());
  for (std::size_t k = 0; k < rows.size(); ++k) {
    if (weights[k] > 0) add_scaled(mean, weights[k] / total, rows[k]);
  }
  return mean;
}

Indices highest(const Floats& scores, std::int64_t count) {
  Indices places;
  for (std::int32_t i = 0; i < length(scores); ++i) {
    if (scores[i] >= 0) places.push_back(i);
  }
  if (count >= length(places)) return places;
  std::nth_element(places.begin(), places.begin() + count, places.end(), [&](auto a, auto b) {
    return std::pair(-scores[a], a) < std::pair(-scores[b], b);
  });
  places.resize(count);
  std::sort(places.begin(), places.end());
  return places;
}

float quantile(Floats values, double share) {
  if (values.empty()) return 0;
  const auto at =
      values.begin() + static_cast<std::ptrdiff_t>(share * static_cast<double>(values.size()));
  std::nth_element(values.begin(), at, values.end());
  return *at;
}

void take_logs(SparseRows& rows, const Floats& depths, double typical_depth, const Runner& runner) {
  const auto kernels = kernels_of(runner);
  runner.for_ranges(rows.num_cells(), 256, [&](std::int64_t begin, std::int64_t end, int) {
    for (std::int64_t i = begin; i < end; ++i) {
      float* values = rows.values.data() + rows.offsets[i];
      const double scale = depths[i] > 0 ? typical_depth / depths[i] : 0;
      kernels.log1p(values, static_cast<float>(scale), rows.row(i).size, values);
    }
  });
}

SparseRows submatrix(const SparseRows& rows, const CellList& cells, const Indices& genes) {
  const Indices slots = gene_slots(genes, rows.num_genes);
  SparseRows result;
  result.num_genes = length(genes);
  for (const std::int64_t cell : cells) append_row(rows.row(cell), slots, result);
  return result;
}

Profiles observed_profiles(const SparseRows& logs, const std::vector<CellList>& groups,
                           const Runner& runner) {
  Profiles result{Table(groups.size()), Table(groups.size())};
  runner.for_each(length(groups), [&](std::int64_t k, int) {
    Floats& means = result.means[k] = Floats(logs.num_genes);
    Floats& variances = result.variances[k] = Floats(logs.num_genes);
    for (const std::int64_t cell : groups[k]) {
      const Row row = logs.row(cell);
      for (std::int64_t i = 0; i < row.size; ++i) {
        means[row.genes[i]] += row.values[i];
        variances[row.genes[i]] += row.values[i] * row.values[i];
      }
    }
    const float share = 1 / std::max(static_cast<float>(groups[k].size()), 1.0F);
    for (std::int64_t g = 0; g < logs.num_genes; ++g) {
      means[g] *= share;
      variances[g] = std::max(variances[g] * share - means[g] * means[g], 0.0F);
    }
  });
  return result;
}

double cluster_depth(const Model& model, std::int64_t cluster) {
  return model.variation.depths.empty() ? model.typical_depth : model.variation.depths[cluster];
}

double cluster_size(const Model& model, std::int64_t cluster) {
  return model.variation.sizes.empty() ? assumed_size : model.variation.sizes[cluster];
}

Profiles expected_profiles(const Model& model, const Indices& genes, double depth_ratio,
                           const Runner& runner) {
  const auto kernels = kernels_of(runner);
  const Floats dispersions = pick(model.dispersions, genes);
  Profiles result{Table(model.num_clusters()), Table(model.num_clusters())};
  runner.for_each(model.num_clusters(), [&](std::int64_t k, int) {
    Floats& means = result.means[k];
    for (const std::int32_t g : genes) means.push_back(model.means[k * model.num_genes + g]);
    Floats& variances = result.variances[k] = Floats(genes.size());
    const double depth = depth_ratio * cluster_depth(model, k);
    kernels.log_moments(means.data(), dispersions.data(), static_cast<float>(depth),
                        static_cast<float>(model.typical_depth / depth), length(genes),
                        means.data(), variances.data());
    for (std::size_t i = 0; i < genes.size() && !model.variation.ratios.empty(); ++i) {
      variances[i] *= model.variation.ratios[genes[i]];
    }
  });
  return result;
}

std::vector<double> balanced_weights(const Model& model) {
  std::vector<double> weights = model.priors;
  for (double& weight : weights) weight = std::sqrt(weight);
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (double& weight : weights) weight /= total;
  return weights;
}

Floats gene_information(const Model& model, const Runner& runner) {
  const auto kernels = kernels_of(runner);
  const auto weights = balanced_weights(model);
  Floats logs(model.num_genes);
  Floats means(model.num_genes);
  Floats squares(model.num_genes);
  for (std::int64_t k = 0; k < model.num_clusters(); ++k) {
    kernels.log1p(&model.means[k * model.num_genes], static_cast<float>(model.typical_depth),
                  model.num_genes, logs.data());
    add_scaled(means, weights[k], logs);
    for (float& value : logs) value *= value;
    add_scaled(squares, weights[k], logs);
  }
  for (std::int64_t g = 0; g < model.num_genes; ++g) {
    const float noise = std::min(means[g], 0.4F) * std::sqrt(1 + model.dispersions[g]);
    const float between = std::max(squares[g] - means[g] * means[g], 0.0F);
    squares[g] = model.depth_weights[g] > 0 ? between / (noise + variance_floor) : -1;
  }
  return squares;
}

Indices variable_genes(const SparseRows& logs, std::int64_t count, const Runner& runner) {
  const Profiles all = observed_profiles(logs, {sequence<std::int64_t>(logs.num_cells())}, runner);
  Floats scores = all.variances[0];
  for (std::size_t g = 0; g < scores.size(); ++g) {
    scores[g] = scores[g] > 0 ? scores[g] / (std::min(all.means[0][g], 0.5F) + 0.02F) : -1;
  }
  return highest(scores, count);
}

std::vector<std::vector<CellList>> subdivide(const SparseRows& logs,
                                             const std::vector<CellList>& groups,
                                             const std::function<bool(const Cut&)>& accept,
                                             const Runner& runner) {
  const std::int64_t num_cells = logs.num_cells();
  Table points(num_cells, Floats(num_components));
  const Indices genes = variable_genes(logs, num_variable_genes, runner);
  if (!genes.empty()) {
    const PrincipalAxes axes =
        principal_axes(submatrix(logs, sequence<std::int64_t>(num_cells), genes), {0, num_cells},
                       num_components, 0, runner);
    for (std::int64_t i = 0; i < num_cells; ++i) {
      std::copy_n(&axes.scores[i * axes.width], num_components, points[i].begin());
    }
  }
  std::vector<std::vector<CellList>> parts(groups.size());
  runner.for_each(length(groups), [&](std::int64_t k, int) {
    std::vector<std::pair<CellList, int>> waiting{{groups[k], 0}};
    while (!waiting.empty()) {
      auto [cells, depth] = std::move(waiting.back());
      waiting.pop_back();
      std::array<CellList, 2> sides;
      const double explained = bisect(points, cells, sides, kernels_of(runner));
      const std::int64_t smaller = std::min(length(sides[0]), length(sides[1]));
      if (explained > 0 && accept({length(cells), smaller, explained, depth})) {
        for (CellList& side : sides) waiting.emplace_back(std::move(side), depth + 1);
      } else {
        parts[k].push_back(std::move(cells));
      }
    }
  });
  return parts;
}

}  // namespace neurocensus::reference
