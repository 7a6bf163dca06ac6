#include "separation/line.hpp"

#include <algorithm>

#include "counts/genes.hpp"
#include "kernels/dispatch.hpp"
#include "model/e_step.hpp"
#include "runtime/math.hpp"

namespace neurocensus {
namespace {

/// A gene is used when a group differs from the pair's mean by this many squared standard errors.
constexpr float threshold = 4;
constexpr std::ptrdiff_t max_genes = 1000;
/// The points run from -1 to 2.
constexpr double first_point = -1;
constexpr double spacing = 3.0 / (panel_width - 1);

/// The top of the parabola through the best point and its neighbours.
float peak(const std::vector<double>& likelihoods) {
  const auto best = std::max_element(likelihoods.begin() + 1, likelihoods.end() - 1);
  const double curvature = std::max(2 * best[0] - best[-1] - best[1], 1e-9);
  const double offset = std::clamp((best[1] - best[-1]) / (2 * curvature), -1.0, 1.0);
  return static_cast<float>(first_point +
                            spacing * (static_cast<double>(best - likelihoods.begin()) + offset));
}

}  // namespace

Line::Line(const Moments& first, const Moments& second, const std::vector<float>& factors,
           double typical_depth, const Runner& runner)
    : runner_(&runner),
      kernels_(kernels::select<kernels::Mixture>(runner.instruction_set())),
      slots_(first.num_genes(), -1) {
  const std::int64_t num_genes = first.num_genes();
  std::vector<float> pooled(num_genes);
  for (std::int64_t g = 0; g < num_genes; ++g) {
    pooled[g] =
        (first.counts[g] + second.counts[g] + 0.5F) / (first.exposures[g] + second.exposures[g]);
  }
  const auto dispersions = pooled_dispersions({&first, &second});
  std::vector<float> evidence(num_genes);
  const auto shrunk = [&](const Moments& group) {
    std::vector<float> means(num_genes);
    kernels_.shrink_means(group.view(), pooled.data(), dispersions.data(), threshold, num_genes,
                          means.data(), evidence.data());
    return means;
  };
  const auto from = shrunk(first);
  const auto to = shrunk(second);
  const auto genes = strongest(evidence, threshold, max_genes);
  points_.num_genes = static_cast<std::int64_t>(genes.size());
  points_.priors.assign(panel_width, 1);
  points_.means.resize(panel_width * genes.size());
  points_.dispersions = columns(dispersions, num_genes, genes);
  points_.batch_factors = columns(factors, num_genes, genes);
  points_.typical_depth = typical_depth;
  for (std::int32_t i = 0; i < points_.num_genes; ++i) {
    const std::int32_t g = genes[i];
    slots_[g] = i;
    points_.genes.push_back(i);
    const double step = portable::exp(spacing * portable::log(to[g] / from[g]));
    double mean = static_cast<double>(from[g]) * from[g] / to[g];
    for (int point = 0; point < panel_width; ++point, mean *= step) {
      points_.means[point * points_.num_genes + i] = static_cast<float>(mean);
    }
  }
}

void Line::place(const SparseRows& sample, const Cells& cells, const CellList& wanted,
                 std::vector<float>& scores) const {
  if (points_.genes.empty()) {
    scores.insert(scores.end(), wanted.size(), 0.5F);
    return;
  }
  const Scorer scorer(points_, cells.subset(wanted), *runner_);
  Scorer::Workspace workspace;
  std::vector<std::int32_t> genes(points_.num_genes + panel_width);
  std::vector<float> values(genes.size());
  for (const std::int64_t cell : wanted) {
    const Row row = sample.row(cell);
    const auto size =
        kernels_.select_entries(slots_.data(), 0, static_cast<std::int32_t>(points_.num_genes),
                                row.genes, row.values, row.size, genes.data(), values.data());
    scorer.score({genes.data(), values.data(), size}, {cells.depths[cell], cells.batch(cell)},
                 workspace);
    scores.push_back(peak(workspace.scores));
  }
}

}  // namespace neurocensus
