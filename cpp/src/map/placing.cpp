// A mean of several neighbours' places would pull every cell to the middle of its island, and into
// the gap between two. So a cell goes to one landmark, and is scattered over the room around it.

#include "map/placing.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/random.hpp"

namespace neurocensus::embedding {
namespace {

constexpr std::int64_t num_likest = 8;
constexpr std::int64_t cells_per_item = 512;
/// A landmark's room on the map reaches to this many of the others.
constexpr std::int64_t num_adjacent = 4;
constexpr float max_room = 1.5F;

struct Group {
  std::vector<std::int32_t> landmarks;
  std::vector<std::int32_t> others;
};

/// Calls `body(group, cells)` in parallel, for short runs of each group's `member`.
template <class Body>
void for_runs(const std::vector<Group>& groups, std::vector<std::int32_t> Group::* member,
              const Runner& runner, const Body& body) {
  std::vector<std::pair<const Group*, std::int64_t>> runs;
  for (const Group& group : groups) {
    for (std::int64_t first = 0; first < length(group.*member); first += cells_per_item) {
      runs.emplace_back(&group, first);
    }
  }
  runner.for_each(length(runs), [&](std::int64_t i, int) {
    const auto [group, first] = runs[i];
    const std::vector<std::int32_t>& cells = group->*member;
    const std::int64_t last = std::min(first + cells_per_item, length(cells));
    body(*group, std::vector<std::int32_t>(cells.begin() + first, cells.begin() + last));
  });
}

/// The distance from each of `cells` to the last of its `count` nearest landmarks.
void measure_reach(const PointsView& points, const Group& group,
                   const std::vector<std::int32_t>& cells, std::int64_t count,
                   std::vector<float>& reach, const Runner& runner) {
  const Neighbours found = nearest_among(points, group.landmarks, cells, count + 1, runner);
  for (std::int64_t i = 0; i < length(cells); ++i) {
    reach[cells[i]] = found.distances[(i + 1) * found.num_neighbours - 1];
  }
}

}  // namespace

std::vector<float> place_beside(const PointsView& points, const std::vector<std::int32_t>& groups,
                                const CellList& landmarks, const std::vector<float>& layout,
                                std::uint64_t seed, const Runner& runner) {
  runner.report("Placing the other cells", 0, 0);
  std::vector<Group> members(*std::max_element(groups.begin(), groups.end()) + 2);
  std::vector<float> positions(2 * points.num_cells);
  for (std::int64_t cell = 0, next = 0; cell < points.num_cells; ++cell) {
    Group& group = members[groups[cell] + 1];
    const bool landmark = next < length(landmarks) && landmarks[next] == cell;
    (landmark ? group.landmarks : group.others).push_back(static_cast<std::int32_t>(cell));
    if (landmark) std::copy_n(&layout[2 * next++], 2, &positions[2 * cell]);
  }

  std::vector<float> reach(points.num_cells);
  std::vector<float> room(points.num_cells);
  const PointsView on_map{positions.data(), points.num_cells, 2, false};
  for_runs(members, &Group::landmarks, runner, [&](const Group& group, const auto& cells) {
    measure_reach(points, group, cells, num_likest, reach, runner);
    measure_reach(on_map, group, cells, num_adjacent, room, runner);
  });

  for_runs(members, &Group::others, runner, [&](const Group& group, const auto& cells) {
    const Neighbours found = nearest_among(points, group.landmarks, cells, num_likest, runner);
    for (std::int64_t i = 0; i < length(cells); ++i) {
      // The least noisy landmarks are near to every cell, and would gather them all in clumps.
      const auto excess = [&](std::int64_t j) {
        return found.distances[j] - reach[found.cells[j]];
      };
      std::int64_t best = i * found.num_neighbours;
      for (std::int64_t j = best + 1; j < (i + 1) * found.num_neighbours; ++j) {
        if (excess(j) < excess(best)) best = j;
      }
      const std::int64_t landmark = found.cells[best];
      const float radius = std::min(std::sqrt(room[landmark]), max_room);
      Random random(seed, cells[i]);
      for (std::int64_t axis = 0; axis < 2; ++axis) {
        const auto first = static_cast<float>(random.uniform());
        const auto offset = first - static_cast<float>(random.uniform());
        positions[2 * std::int64_t{cells[i]} + axis] =
            positions[2 * landmark + axis] + 1.3F * radius * offset;
      }
    }
  });
  return positions;
}

}  // namespace neurocensus::embedding
