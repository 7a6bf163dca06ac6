#include <algorithm>
#include <cmath>
#include <limits>

#include "map/denoise.hpp"
#include "neurocensus/embedding.hpp"
#include "runtime/math.hpp"

namespace neurocensus {
namespace embedding {
namespace {

constexpr int max_components = 500;

void check(const SpaceOptions& options) {
  check_dispersion(options.dispersion);
  require(options.pseudocount >= 1e-9 && options.pseudocount <= 1e9,
          "pseudocount must be between 1e-9 and 1e9.");
  require(options.num_components >= 0 && options.num_components <= max_components,
          "The number of components must be between 0 and 500.");
}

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

}  // namespace

void check_points(const PointsView& points) {
  constexpr std::int64_t limit = std::numeric_limits<std::int32_t>::max();
  require(points.num_cells >= 0 && points.num_cells <= limit, "There must be under 2^31 cells.");
  require(points.num_dimensions > 0 && (!points.paired || points.num_dimensions % 2 == 0),
          "Points need at least one dimension, and an even number if they are paired.");
  require(std::all_of(points.values, points.values + points.num_cells * points.num_dimensions,
                      [](float value) { return std::abs(value) <= 1e14F; }),
          "Coordinates must be finite, and at most 1e14 in size.");
}

}  // namespace embedding

GroupProfiles::GroupProfiles(std::int64_t group_count, std::int64_t gene_count)
    : num_genes(gene_count), sums(table_size(group_count, gene_count)), sizes(group_count) {}

void GroupProfiles::add(const CellBlock& cells, const SpaceOptions& options,
                        const Execution& execution) {
  using namespace embedding;
  check(options);
  const auto add_cell = [&](std::int64_t group, std::int32_t, Row row, const float* values) {
    for (std::int64_t i = 0; i < row.size; ++i) sums[group * num_genes + row.genes[i]] += values[i];
    ++sizes[group];
  };
  for_groups(cells, length(sizes), num_genes, stabiliser(options.dispersion, options.pseudocount),
             Runner(execution), add_cell);
}

CellSpace::CellSpace(const CellBlock& sample, const SpaceOptions& options,
                     const GroupProfiles* profiles, const Execution& execution)
    : options_(options), num_genes_(sample.counts.num_genes) {
  using namespace embedding;
  check(options);
  check_depths(sample.depths, sample.counts.num_cells);
  require(sample.counts.num_cells > 0 && num_genes_ > 0,
          "A map needs at least one cell and one gene.");
  require(profiles == nullptr || (options.can_use_groups() && profiles->num_genes == num_genes_ &&
                                  !profiles->sizes.empty()),
          "Profiles need the denoised negative binomial metric, the sample's genes, and a group.");
  options_.num_components =
      static_cast<int>(std::min<std::int64_t>(options.num_components, num_genes_));
  if (options_.num_components == 0) return;
  const Runner runner(execution);
  projection_ = std::make_shared<Projection>(
      options.metric == Metric::negative_binomial
          ? denoising_projection(sample, profiles, options_, runner)
          : plain_projection(sample, transform_for(options_), options_, runner));
}

bool CellSpace::paired() const {
  return !projection_ && options_.metric == Metric::negative_binomial;
}

std::int64_t CellSpace::num_dimensions() const {
  if (projection_) return projection_->count;
  return paired() ? 2 * num_genes_ : num_genes_;
}

std::vector<float> CellSpace::locate(const CellBlock& cells, const Execution& execution) const {
  using namespace embedding;
  check_depths(cells.depths, cells.counts.num_cells);
  require(cells.counts.num_genes == num_genes_, "The cells must have the sample's genes.");
  const Runner runner(execution);
  std::vector<Transform> transforms{transform_for(options_)};
  if (projection_) return project(*projection_, transforms[0], cells, runner);
  if (paired()) transforms.push_back(log_probability(options_));

  std::vector<float> points(cells.counts.num_cells * num_dimensions());
  std::vector<std::vector<float>> scratch(runner.num_threads(), std::vector<float>(num_genes_));
  const auto place = [&](std::int64_t cell, Row row, int thread) {
    float* point = points.data() + cell * num_dimensions();
    for (const Transform& transform : transforms) {
      transform_row(row, cells.depths[cell], transform, scratch[thread].data());
      for (std::int64_t i = 0; i < row.size; ++i) point[row.genes[i]] = scratch[thread][i];
      point += num_genes_;
    }
  };
  for_cells(MemorySource(cells.counts), sequence(cells.counts.num_cells), runner, place);
  return points;
}

}  // namespace neurocensus
