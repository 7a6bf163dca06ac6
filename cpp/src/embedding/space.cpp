#include <algorithm>
#include <cmath>
#include <utility>

#include "embedding/components.hpp"
#include "kernels/dispatch.hpp"
#include "kernels/embedding.hpp"
#include "neurocensus/embedding.hpp"
#include "runtime/math.hpp"

namespace neurocensus {
namespace embedding {
namespace {

constexpr int max_components = 500;

Transform transform_for(const SpaceOptions& options) {
  if (options.metric == Metric::log_euclidean) return [](double x) { return portable::log(1 + x); };
  if (options.metric == Metric::euclidean || options.num_components == 0) return unchanged;
  return stabiliser(options.dispersion, options.pseudocount);
}

/// ln p of a scaled count, less that of a zero count. The difference cancels in the divergence.
Transform log_probability(const SpaceOptions& options) {
  return [r = options.dispersion, zero = options.pseudocount](double x) {
    return portable::log((x + zero) / (x + zero + r) * (zero + r) / zero);
  };
}

/// Principal components in which noise counts for little.
///
/// Genes differ in dispersion, so each is first brought towards unit variance; the floor stops rare
/// genes from being blown up. Each component is then shrunk by the share of it that is noise.
Components denoised_components(SparseRows rows, const std::vector<double>& variances, int count,
                               std::uint64_t seed, const Runner& runner) {
  constexpr double variance_floor = 0.2;
  std::vector<float> weights;
  double total = 0;
  for (const double variance : variances) {
    weights.push_back(static_cast<float>(1 / std::sqrt(variance + variance_floor)));
    total += variance / (variance + variance_floor);
  }
  for (std::size_t i = 0; i < rows.values.size(); ++i) rows.values[i] *= weights[rows.columns[i]];
  Components components = principal_components(rows, {0, rows.num_rows()}, count, seed, runner);

  // Noise reaches the edge of the Marchenko-Pastur law, and no higher than a component left out.
  const auto num_genes = static_cast<double>(rows.num_columns);
  const double edge = 1 + std::sqrt(num_genes / static_cast<double>(rows.num_rows()));
  const double noise = std::min(total / num_genes * edge * edge, components.variances[count + 4]);
  for (int d = 0; d < count; ++d) {
    const double variance = components.variances[d];
    const auto kept = static_cast<float>(variance > noise ? std::sqrt(1 - noise / variance) : 0);
    components.centre[d] *= kept;
    for (std::int64_t gene = 0; gene < rows.num_columns; ++gene) {
      components.axes[gene * components.width + d] *= kept * weights[gene];
    }
  }
  return components;
}

}  // namespace
}  // namespace embedding

CellSpace::CellSpace(const CountsView& sample, const std::vector<double>& depths,
                     const SpaceOptions& options, const Execution& execution)
    : options_(options), num_genes_(sample.num_genes) {
  using namespace embedding;
  check_depths(depths, sample.num_cells);
  check_dispersion(options.dispersion);
  require(options.pseudocount >= 1e-9 && options.pseudocount <= 1e9,
          "pseudocount must be between 1e-9 and 1e9.");
  require(options.num_components >= 0 && options.num_components <= max_components,
          "The number of components must be between 0 and 500.");
  require(sample.num_cells > 0 && num_genes_ > 0, "A map needs at least one cell and one gene.");
  options_.num_components =
      static_cast<int>(std::min<std::int64_t>(options.num_components, num_genes_));
  if (options_.num_components == 0) return;

  const Runner runner(execution);
  const RowReader reader(sample);
  const Transform transform = transform_for(options_);
  SparseRows rows = transform_cells(reader, sequence(sample.num_cells), depths, transform, runner);
  const int count = options_.num_components;
  Components components =
      options.metric == Metric::negative_binomial
          ? denoised_components(std::move(rows),
                                column_moments(reader, depths, transform, runner).variances, count,
                                options.seed, runner)
          : principal_components(rows, {0, rows.num_rows()}, count, options.seed, runner);
  axes_ = std::move(components.axes);
  centre_ = std::move(components.centre);
}

bool CellSpace::paired() const {
  return options_.num_components == 0 && options_.metric == Metric::negative_binomial;
}

std::int64_t CellSpace::num_dimensions() const {
  if (options_.num_components > 0) return options_.num_components;
  return paired() ? 2 * num_genes_ : num_genes_;
}

std::vector<float> CellSpace::locate(const CountsView& counts, const std::vector<double>& depths,
                                     const Execution& execution) const {
  using namespace embedding;
  check_depths(depths, counts.num_cells);
  require(counts.num_genes == num_genes_, "The counts must have the same genes as the sample.");
  const Runner runner(execution);
  const auto kernel = kernels::select<kernels::Embedding>(runner.instruction_set());
  std::vector<Transform> transforms{transform_for(options_)};
  if (paired()) transforms.push_back(log_probability(options_));

  std::vector<float> points(counts.num_cells * num_dimensions());
  std::vector<std::vector<float>> scratch(runner.num_threads());
  const auto place = [&](std::int64_t cell, Row row, int thread) {
    scratch[thread].resize(num_genes_ + length(centre_));
    float* values = scratch[thread].data();
    float* point = points.data() + cell * num_dimensions();
    for (const Transform& transform : transforms) {
      transform_row(row, depths[cell], transform, values);
      if (axes_.empty()) {
        for (std::int64_t i = 0; i < row.size; ++i) point[row.genes[i]] = values[i];
        point += num_genes_;
      } else {
        float* scores = values + num_genes_;
        kernel.combine_rows(row.genes, values, row.size, axes_.data(), length(centre_), scores);
        for (int d = 0; d < options_.num_components; ++d) point[d] = scores[d] - centre_[d];
      }
    }
  };
  for_cells(RowReader(counts), sequence(counts.num_cells), runner, place);
  return points;
}

}  // namespace neurocensus
