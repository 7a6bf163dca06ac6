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

Pass::Work prepare_profiles(const Arrays& tables, const Runner& /*runner*/) {
  const auto& numbers = tables.get<double>("numbers");
  return for_terms(tables, 1,
                   [transform = stabiliser(numbers[0], numbers[1])](Row row, double depth,
                                                                    float* values, double* sums) {
                     transform_row(row, depth, transform, values);
                     for (std::int64_t i = 0; i < row.size; ++i) {
                       sums[row.genes[i]] += rounded<20>(values[i]);
                     }
                   });
}

Pass::Work prepare_locate(const Arrays& tables, const Runner& /*runner*/) {
  const CellSpace space(tables);
  return for_blocks(tables, space.num_dimensions(),
                    [space](const CellBlock& block, const Execution& execution) {
                      return space.locate(block, execution);
                    });
}

/// The tables of a projection that hold floats.
constexpr std::pair<const char*, std::vector<float> Projection::*> float_tables[] = {
    {"axes", &Projection::axes},       {"centre", &Projection::centre},
    {"slopes", &Projection::slopes},   {"pulls", &Projection::pulls},
    {"weights", &Projection::weights}, {"anchors", &Projection::anchors}};

}  // namespace

const Pass::Kind profiles_pass{"profiles", prepare_profiles};
const Pass::Kind locate_pass{"locate", prepare_locate};

void add_profiles(GroupProfiles& profiles, const ScaledCells& cells, const SpaceOptions& options,
                  const Runner& runner) {
  check(options);
  require(length(cells.genes) == profiles.num_genes, "The counts must have the stated genes.");
  const Grouping grouping(cells.groups, length(profiles.sizes));
  const Arrays tables{{"numbers", std::vector{options.dispersion, options.pseudocount}}};
  const GroupSums sums = cells.sums(profiles_pass, tables, runner);
  for (std::int64_t k = 0; k < length(sums); ++k) {
    profiles.sizes[k] += static_cast<double>(grouping.size(k));
    for (std::int64_t g = 0; g < length(sums[k]); ++g) {
      profiles.sums[k * profiles.num_genes + g] += sums[k][g];
    }
  }
}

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
  const MemorySource source(cells.counts);
  embedding::add_profiles(*this, scaled_cells(source, cells), options, Runner(execution));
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

Arrays CellSpace::tables() const {
  const embedding::Projection none;
  const embedding::Projection& projection = projection_ ? *projection_ : none;
  Arrays tables{{"bases", projection.bases}};
  tables.put<double>("numbers", {options_.dispersion, options_.pseudocount});
  tables.put<std::int64_t>("sizes", {static_cast<int>(options_.metric), options_.num_components,
                                     num_genes_, projection.count, projection.width});
  for (const auto& [name, member] : embedding::float_tables) tables.put(name, projection.*member);
  return tables;
}

CellSpace::CellSpace(const Arrays& tables) {
  const auto& numbers = tables.get<double>("numbers");
  const auto& sizes = tables.get<std::int64_t>("sizes");
  options_ = {static_cast<Metric>(sizes[0]), static_cast<int>(sizes[1]), numbers[0], numbers[1]};
  num_genes_ = sizes[2];
  if (options_.num_components == 0) return;
  const auto projection = std::make_shared<embedding::Projection>();
  projection->count = static_cast<int>(sizes[3]);
  projection->width = sizes[4];
  projection->bases = tables.get<double>("bases");
  for (const auto& [name, member] : embedding::float_tables) {
    (*projection).*member = tables.get<float>(name);
  }
  projection_ = projection;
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
