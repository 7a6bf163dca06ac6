#include <algorithm>
#include <cmath>
#include <limits>
#include <string>
#include <utility>

#include "map/denoise.hpp"
#include "map/placing.hpp"

namespace neurocensus {
namespace embedding {
namespace {

constexpr std::int64_t sample_cells = 30000;
constexpr std::int64_t sample_counts = 30000000;
/// With `max_cells`: the cells laid out of each cluster, and the counts that teach the components.
constexpr std::int64_t least_per_group = 30;
constexpr std::int64_t most_per_group = 100;
constexpr std::int64_t quick_sample_counts = 4000000;
constexpr std::int64_t max_coordinates = 500000000;
constexpr int quick_candidates = 2000;
constexpr int plain_components = 50;
constexpr int guided_components = 20;
constexpr int batch_iterations = 50;

/// Numbers the groups that have cells from 0, in their order. Returns how many there are.
std::int32_t drop_empty_groups(std::vector<std::int32_t>& groups) {
  std::vector<std::int32_t> present;
  std::copy_if(groups.begin(), groups.end(), std::back_inserter(present),
               [](std::int32_t group) { return group >= 0; });
  std::sort(present.begin(), present.end());
  present.erase(std::unique(present.begin(), present.end()), present.end());
  for (std::int32_t& group : groups) {
    if (group >= 0) {
      group = std::lower_bound(present.begin(), present.end(), group) - present.begin();
    }
  }
  return static_cast<std::int32_t>(present.size());
}

std::vector<std::int32_t> choose_genes(const ScaledCells& cells, const NbtsneOptions& options,
                                       const Runner& runner) {
  std::vector<std::int32_t> genes = options.genes.empty() ? options.selected_genes : options.genes;
  std::sort(genes.begin(), genes.end());
  if (!options.genes.empty()) return genes;
  std::vector<std::int32_t> selected;
  std::set_intersection(genes.begin(), genes.end(), cells.genes.begin(), cells.genes.end(),
                        std::back_inserter(selected));
  if (length(selected) >= std::max<std::int64_t>(options.min_selected, 1)) return selected;
  const ScaledCells sample = cells.subset(
      draw(sequence<std::int64_t>(cells.size()),
           cells.affordable(sample_cells, sample_counts, runner), options.space.seed, 0));
  const SparseRows rows = sample.fetch(runner);
  return pick(cells.genes, variable_genes(sample.block(rows), options.num_genes, runner.nested()));
}

CellSpace learn_space(const ScaledCells& cells, std::int32_t num_groups, std::int64_t max_counts,
                      const SpaceOptions& options, const Runner& runner) {
  GroupProfiles profiles(num_groups, length(cells.genes));
  if (num_groups > 0) {
    runner.report("Averaging clusters", 0, 0);
    add_profiles(profiles, cells, options, runner);
  }
  const ScaledCells sample =
      cells.subset(draw(sequence<std::int64_t>(cells.size()),
                        cells.affordable(sample_cells, max_counts, runner), options.seed, 0));
  const SparseRows rows = sample.fetch(runner);
  return CellSpace(sample.block(rows), options, num_groups > 0 ? &profiles : nullptr,
                   runner.nested());
}

/// Fits point = group + batch, so that a type found in one batch only keeps its place.
void remove_batch_shifts(std::vector<float>& points, const std::vector<std::int32_t>& groups,
                         const std::vector<std::int32_t>& batches, const Runner& runner) {
  const std::int64_t width = length(points) / length(groups);
  // Both are numbered from 1 here, with 0 for none.
  std::map<std::pair<std::int32_t, std::int32_t>, double> sizes;
  std::vector<double> group_sizes(*std::max_element(groups.begin(), groups.end()) + 2, 1e-9);
  std::vector<double> batch_sizes(*std::max_element(batches.begin(), batches.end()) + 2, 1e-9);
  for (std::size_t i = 0; i < groups.size(); ++i) {
    ++sizes[{groups[i] + 1, batches[i] + 1}];
    ++group_sizes[groups[i] + 1];
    ++batch_sizes[batches[i] + 1];
  }
  runner.for_each(width, [&](std::int64_t d, int) {
    std::vector<double> by_group(group_sizes.size());
    std::vector<double> by_batch(batch_sizes.size());
    for (std::int64_t i = 0; i < length(groups); ++i) {
      by_group[groups[i] + 1] += points[i * width + d];
      by_batch[batches[i] + 1] += points[i * width + d];
    }
    std::vector<double> shifts(by_batch.size());
    for (int iteration = 0; iteration < batch_iterations; ++iteration) {
      std::vector<double> means = by_group;
      for (const auto& [at, size] : sizes) means[at.first] -= size * shifts[at.second];
      for (std::size_t k = 0; k < means.size(); ++k) means[k] /= group_sizes[k];
      shifts = by_batch;
      for (const auto& [at, size] : sizes) shifts[at.second] -= size * means[at.first];
      for (std::size_t b = 0; b < shifts.size(); ++b) shifts[b] /= batch_sizes[b];
    }
    for (std::int64_t i = 0; i < length(groups); ++i) {
      points[i * width + d] -= static_cast<float>(shifts[batches[i] + 1]);
    }
  });
}

/// The groups round a circle, and cells with none at its centre.
std::vector<float> group_start(const std::vector<std::int32_t>& groups, std::int32_t num_groups,
                               std::uint64_t seed) {
  std::vector<double> turns;
  for (const double group : groups) turns.push_back(group / std::max(num_groups, 1));
  std::vector<float> start = circle_start(turns, seed);
  for (std::size_t i = 0; i < start.size(); ++i) start[i] *= groups[i / 2] < 0 ? 0.01F : 1;
  return start;
}

std::vector<float> pick_rows(const float* table, std::int64_t width, const CellList& cells) {
  std::vector<float> rows;
  rows.reserve(cells.size() * width);
  for (const auto cell : cells) {
    rows.insert(rows.end(), table + cell * width, table + (cell + 1) * width);
  }
  return rows;
}

/// The positions, among `groups`, of the cells to lay out.
CellList choose_landmarks(std::vector<std::int32_t> groups, std::int64_t max_cells,
                          std::uint64_t seed) {
  if (max_cells == 0 || max_cells >= length(groups)) return sequence<std::int64_t>(length(groups));
  for (std::int32_t& group : groups) ++group;  // Cells with none are a group too.
  const std::int64_t share =
      max_cells / std::max(*std::max_element(groups.begin(), groups.end()), 1);
  return draw_groups(groups, max_cells, std::clamp(share, least_per_group, most_per_group), seed);
}

/// Every cell's coordinates. Only the landmarks are in their group's mean, so only they need to be
/// taken out of it.
std::vector<float> locate(ScaledCells cells, const CellList& landmarks, const CellSpace& space,
                          const Runner& runner) {
  std::vector<std::int32_t> groups(cells.size(), -1);
  for (const std::int64_t i : landmarks) groups[i] = cells.groups[i];
  cells.groups = std::move(groups);
  runner.report("Placing cells", 0, 0);
  return cells.outputs(locate_pass, space.tables(), runner);
}

}  // namespace
}  // namespace embedding

NbtsneOptions NbtsneOptions::paper() {
  NbtsneOptions options;
  options.min_selected = 1;
  options.num_genes = 150;
  options.space.num_components = 0;
  options.space.pseudocount = 0.1;
  return options;
}

CellMap nbtsne(const CountSource& counts, const Design& design, const NbtsneOptions& options,
               const Execution& execution) {
  using namespace embedding;
  const bool given = options.points.values != nullptr;
  require(options.perplexity >= 1 && options.perplexity <= 1000,
          "perplexity must be between 1 and 1000.");
  require(options.max_cells >= 0, "max_cells must not be negative.");
  require(options.start.empty() || length(options.start) == 2 * counts.num_cells(),
          "The start must have two coordinates for each cell.");
  require(!given || options.points.num_cells == counts.num_cells(),
          "There must be one point for each cell.");
  require(design.batches.empty() || given || options.space.num_components != 0 ||
              options.space.metric != Metric::negative_binomial,
          "Removing batches needs denoising. Set the number of components, or omit the preset.");
  const Runner runner(execution);
  ScaledCells cells = scaled_by_totals(counts, design, options.clusters, options.totals, runner);
  const std::int32_t num_groups = options.clusters.empty() ? 0 : drop_empty_groups(cells.groups);
  const std::uint64_t seed = options.tsne.seed;

  const CellList landmarks = choose_landmarks(cells.groups, options.max_cells, seed);
  const bool sampled = length(landmarks) < cells.size();

  CellMap map;
  map.num_laid_out = length(landmarks);
  SpaceOptions space = options.space;
  map.guided = options.guided && num_groups > 0 && space.can_use_groups() && !given;
  if (space.num_components == NbtsneOptions::automatic) {
    space.num_components = map.guided ? guided_components : plain_components;
  }
  map.num_components = space.num_components;
  map.perplexity =
      std::clamp(static_cast<double>(map.num_laid_out - 1) / 3, 1.0, options.perplexity);
  map.on_circle = options.start.empty() && options.on_circle.value_or(num_groups > 2);

  PointsView points = options.points;
  std::vector<float> values;
  if (given) {
    values = pick_rows(points.values, points.num_dimensions, cells.cells);
  } else {
    cells.genes = map.genes = choose_genes(cells.subset(landmarks), options, runner);
    const CellSpace learnt =
        learn_space(cells.subset(landmarks), map.guided ? num_groups : 0,
                    sampled ? quick_sample_counts : sample_counts, space, runner);
    points = {nullptr, 0, learnt.num_dimensions(), learnt.paired()};
    if (cells.size() * points.num_dimensions > max_coordinates) {
      throw std::invalid_argument(std::to_string(cells.size()) + " cells x " +
                                  std::to_string(points.num_dimensions) +
                                  " coordinates are more than the 500 million that a map can hold. "
                                  "Use fewer genes, or denoise them.");
    }
    values = locate(cells, landmarks, learnt, runner);
  }
  if (!design.batches.empty()) {
    remove_batch_shifts(values, cells.groups, pick(design.batches, cells.cells), runner);
  }
  std::vector<float> all_values;
  if (sampled) {
    all_values = std::exchange(values, pick_rows(values.data(), points.num_dimensions, landmarks));
  }
  points.values = values.data();
  points.num_cells = map.num_laid_out;
  const std::vector<float> start =
      !options.start.empty() ? pick_rows(options.start.data(), 2, pick(cells.cells, landmarks))
      : map.on_circle        ? group_start(pick(cells.groups, landmarks), num_groups, seed)
                             : principal_start(points, seed, execution);

  // Each stage is dropped once the next is made, so that no more than two are in memory.
  NeighbourOptions search;
  search.num_neighbours = static_cast<int>(std::ceil(3 * map.perplexity));
  search.seed = seed;
  if (sampled) search.num_candidates = std::max(quick_candidates, 20 * search.num_neighbours);
  Neighbours neighbours = find_neighbours(points, search, execution);
  values = std::vector<float>();
  Affinities affinities = calibrate(neighbours, map.perplexity, execution);
  neighbours = Neighbours();
  Tsne tsne(affinities, start, options.tsne, execution);
  affinities = Affinities();
  tsne.run(-1, execution);
  std::vector<float> positions = tsne.positions();
  if (sampled) {
    const PointsView all{all_values.data(), cells.size(), points.num_dimensions, points.paired};
    positions = place_beside(all, cells.groups, landmarks, positions, seed, runner);
  }
  map.positions = cells.for_all_cells(positions);
  map.divergence = tsne.objective(execution).divergence;
  return map;
}

}  // namespace neurocensus
