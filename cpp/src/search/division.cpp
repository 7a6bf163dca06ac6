#include "search/division.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include "runtime/random.hpp"
#include "search/parts.hpp"
#include "search/tuning.hpp"

namespace neurocensus {
namespace {

constexpr std::int64_t cells_per_task = 512;

Arrays as_tables(const Axes& axes, const Alignment& alignment, const Shapes& shapes) {
  const Roots& roots = axes.roots;
  return {{"genes", roots.genes},
          {"lifts", roots.lifts},
          {"caps", roots.caps},
          {"slots", roots.slots},
          {"numbers", std::vector{roots.usual_depth, roots.quantum, alignment.sharpness}},
          {"loadings", flatten(axes.loadings)},
          {"centre", flatten({axes.centre})},
          {"regions", flatten(alignment.regions)},
          {"batch_slots", alignment.slots},
          {"shifts", flatten(alignment.shifts)},
          {"means", flatten(shapes.means)},
          {"whitening", flatten(shapes.whitening)},
          {"densities", shapes.densities}};
}

Pass::Work prepare_route(const Arrays& tables, const Runner& runner) {
  const auto points = [&](const char* name) { return as_points(tables.get<float>(name)); };
  const auto& numbers = tables.get<float>("numbers");
  Roots roots(0, numbers[0], numbers[1]);
  roots.slots = tables.get<std::int32_t>("slots");
  roots.genes = tables.get<std::int32_t>("genes");
  roots.lifts = tables.get<float>("lifts");
  roots.caps = tables.get<float>("caps");
  return [roots, loadings = points("loadings"), centre = points("centre")[0],
          alignment = Alignment{points("regions"), numbers[2],
                                tables.get<std::int32_t>("batch_slots"), points("shifts")},
          shapes = Shapes{points("means"), points("whitening"), tables.get<float>("densities")},
          kernels =
              kernels::select<kernels::Points>(runner.instruction_set())](const PassCells& cells) {
    const auto& depths = cells.input<float>("depths");
    const auto& batches = cells.inputs.get<std::int32_t>("batches");
    Arrays outputs;
    auto& parts = outputs.put("parts", Labels(cells.size()));
    std::vector<RootTaker> takers(cells.runner.num_threads(), RootTaker(cells.runner));
    cells.for_each([&](std::int64_t i, Row row, int thread) {
      Point point =
          takers[thread].project(loadings, takers[thread].take(roots, row, depths[i])) - centre;
      if (!batches.empty()) alignment.apply(point, batches[i], kernels);
      parts[i] = shapes.nearest(point, kernels);
    });
    return outputs;
  };
}

/// Far from the centre, cells of one kind lie farther apart. This draws them part of the way in.
Graph neighbour_graph(const Axes& axes, const Runner& runner) {
  PointList points = axes.points;
  for (Point& point : points) {
    point.scale(1 / std::sqrt(std::sqrt(std::sqrt(point.dot(point) + 1e-12F))));
  }
  const auto count = std::clamp<std::int64_t>(length(points) / 5, 1, tuning.neighbours);
  return shared_neighbours(
      nearest_points(std::move(points), axes.count, static_cast<int>(count), {}, runner), runner);
}

/// The commonest label, and how many have it.
std::pair<std::int64_t, std::int64_t> largest(const Labels& labels) {
  std::vector<std::int64_t> sizes(*std::max_element(labels.begin(), labels.end()) + 1);
  for (const std::int32_t label : labels) ++sizes[label];
  const auto most = std::max_element(sizes.begin(), sizes.end());
  return {most - sizes.begin(), *most};
}

/// The share of the edges that run between groups.
double stray_share(const Graph& graph, const Labels& labels) {
  double total = 0;
  double stray = 0;
  const Graph groups = graph.between(labels);
  for (std::int32_t i = 0; i < groups.size(); ++i) {
    for (auto e = groups.offsets[i]; e < groups.offsets[i + 1]; ++e) {
      total += groups.edges[e].weight;
      stray += groups.edges[e].to == i ? 0 : groups.edges[e].weight;
    }
  }
  return stray / total;
}

/// Moves cells to the part whose shape suits them best, as `route` will.
Shapes refine(const Axes& axes, Labels& labels, const Runner& runner) {
  const auto kernels = kernels::select<kernels::Points>(runner.instruction_set());
  Shapes shapes;
  for (int i = 0; i < 2; ++i) {
    compact(labels);
    shapes = fit_shapes(axes.points, labels, axes.count, runner);
    runner.for_ranges(length(labels), cells_per_task, [&](auto begin, auto end, int) {
      for (auto cell = begin; cell < end; ++cell) {
        labels[cell] = shapes.nearest(axes.points[cell], kernels);
      }
    });
  }
  return shapes;
}

/// Finds communities again among some of the cells, gives each to the part that holds most of it,
/// and sees how much of each part comes back.
void resample(Division& division, const Graph& graph, double resolution, const Runner& runner) {
  const std::int64_t count = length(division.parts);
  constexpr int repeats = 2;
  std::vector<std::vector<double>> tables(repeats, std::vector<double>(count * count));
  runner.for_each(repeats, [&](std::int64_t repeat, int) {
    Random random(1, repeat);
    Labels kept(graph.size());
    std::int32_t size = 0;
    for (std::int32_t& place : kept) {
      place = random.uniform() < tuning.resampled ? size++ : unassigned;
    }
    Labels parts;
    for (std::size_t cell = 0; cell < kept.size(); ++cell) {
      if (kept[cell] >= 0) parts.push_back(division.labels[cell]);
    }
    for (const Labels& cells :
         members_of<std::int32_t>(communities(graph.between(kept), resolution, 1 + repeat))) {
      std::vector<double> votes(count);
      for (const std::int32_t cell : cells) votes[parts[cell]] += 1;
      const auto home = std::max_element(votes.begin(), votes.end()) - votes.begin();
      for (std::int64_t p = 0; p < count; ++p) tables[repeat][p * count + home] += votes[p];
    }
  });
  for (std::int32_t p = 0; p < count; ++p) {
    std::vector<double> confused(count);
    for (const auto& table : tables) {
      for (std::int32_t q = 0; q < count; ++q) {
        confused[q] += table[p * count + q] + table[q * count + p];
      }
    }
    const double same = std::exchange(confused[p], -1e-9) / 2 + 1e-6;
    division.parts[p].stability =
        static_cast<float>(same / std::accumulate(confused.begin(), confused.end(), same));
    division.parts[p].rival = static_cast<std::int32_t>(
        std::max_element(confused.begin(), confused.end()) - confused.begin());
  }
}

/// Gives each part its markers and its lineage. With no more than `least` markers against a larger
/// part, it shares the lineage of the nearest such. Tiles, which have no such bar, all share one
/// unless they fall into sets that are plainly apart.
void describe(Division& division, const Parts& parts, const Labels& places,
              std::optional<double> least) {
  Sets lineages(length(division.parts));
  const auto members = members_of(division.labels);
  for (std::int32_t p = 0; p < length(members); ++p) {
    const std::int64_t size = length(members[p]);
    double total = 1e-20;
    double sum = 0;
    std::pair<double, std::int32_t> nearest(least.value_or(-1), p);
    for (std::int32_t q = 0; q < length(members); ++q) {
      const std::int64_t other = length(members[q]);
      if (q == p || size == 0 || other == 0) continue;
      const double markers = parts.markers(places[p], places[q]).on_off;
      // Near and large parts count most.
      const double square = (markers + 0.1) * (markers + 0.1);
      total += static_cast<double>(other) / (square * square);
      sum += static_cast<double>(other) / (square * square) * markers;
      if (std::pair(other, q) < std::pair(size, p)) continue;
      nearest = std::min(nearest, {markers, q});
      if (!least && (markers <= tuning.plain_markers || size < tuning.plain_cells ||
                     parts.contrast(places[p], places[q]).d_prime <= tuning.plain_d_prime)) {
        lineages.join(p, q);
      }
    }
    lineages.join(p, nearest.second);
    division.parts[p].markers = static_cast<float>(sum / total);
  }
  for (std::int32_t p = 0; p < length(division.parts); ++p) {
    division.parts[p].lineage = lineages.find(p);
  }
}

}  // namespace

const Pass::Kind route_pass{"route", prepare_route};

Labels route(Arrays tables, const CellList& cells, const Dataset& data, const Runner& runner) {
  Cells own = data.cells.subset(cells);
  Arrays inputs;
  inputs.put("depths", std::move(own.depths));
  inputs.put("batches", std::move(own.batches));
  GroupSums none;
  return data.counts->run({route_pass, std::move(tables)}, cells, inputs, none, runner.nested())
      .take<std::int32_t>("parts");
}

Division divide(const SparseRows& sample, const Cells& cells, const Dataset& data,
                const Context& context, const Runner& runner) {
  const auto kernels = kernels::select<kernels::Points>(runner.instruction_set());
  Axes axes = fit_axes(sample, cells, data, runner);
  if (axes.count == 0) return {};
  const Alignment alignment =
      align_batches(axes.points, axes.count, cells.batches, data.num_batches(), runner);
  for (std::int64_t i = 0; i < length(cells.batches); ++i) {
    alignment.apply(axes.points[i], cells.batches[i], kernels);
  }
  const Graph graph = neighbour_graph(axes, runner);

  // Parts stand if a gap or enough markers lie between them.
  const auto distinct = [&](const Labels& found, double Markers::* kind, double least) {
    if (*std::max_element(found.begin(), found.end()) == 0) return Labels();
    Parts parts(axes, graph, found, runner);
    const auto stands = [&](const Contrast& c) { return c.gap || c.markers.*kind > least; };
    return parts.merge_unless(context.min_cells, stands) < 2 ? Labels() : parts.labels();
  };
  const auto tiles = [&] {
    return distinct(communities(graph, tuning.tile_resolution, 0), &Markers::graded,
                    tuning.cluster_markers);
  };
  const double relative = tuning.relative_markers * context.markers;
  double resolution = std::max(tuning.resolution * context.share, tuning.min_resolution);
  Labels labels = communities(graph, resolution, 0);
  const double extra = tuning.stray_resolution * context.share * stray_share(graph, labels);
  if (extra > 0.1 * resolution) {
    resolution += extra;
    labels = context.share > 0.5 ? agreed_communities(graph, resolution, runner)
                                 : communities(graph, resolution, 0);
  }
  labels = distinct(labels, &Markers::on_off, std::max(tuning.type_markers, relative));
  const bool lineages = !labels.empty();
  if (!lineages) {
    labels = tiles();
    resolution = tuning.tile_resolution;
  }
  if (labels.empty()) return {};
  // Where a group only sheds a few cells, and tiles find no more, its next search would not either.
  const std::int64_t most = largest(labels).second;
  bool settled = most > tuning.settled_share * length(labels) && axes.real < point_width / 2;
  if (settled && lineages) {
    const Labels finer = tiles();
    settled = finer.empty() || largest(finer).second + context.min_cells > most;
  }

  const Shapes shapes = refine(axes, labels, runner);
  if (largest(labels).second == length(labels)) return {};
  Division division{std::vector<Division::Part>(shapes.means.size()), labels,
                    as_tables(axes, alignment, shapes)};

  division.parts[largest(labels).first].settled = settled;
  Labels places(shapes.means.size());
  compact(labels);
  for (std::size_t cell = 0; cell < labels.size(); ++cell) {
    places[division.labels[cell]] = labels[cell];
  }
  std::optional<double> least;
  if (lineages) least = std::max(tuning.gap_markers, tuning.refined_markers * relative);
  describe(division, Parts(axes, graph, labels, runner), places, least);
  resample(division, graph, resolution, runner);
  return division;
}

}  // namespace neurocensus
