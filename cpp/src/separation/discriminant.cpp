#include "separation/discriminant.hpp"

#include <algorithm>
#include <atomic>
#include <set>
#include <stdexcept>
#include <utility>

#include "model/prepare.hpp"
#include "separation/line.hpp"
#include "separation/valley.hpp"

namespace neurocensus {
namespace {

constexpr std::int32_t num_folds = 4;

/// Each cluster with its nearest, and the closest pair across every branching of the tree, so that
/// no two families go uncompared.
std::vector<Separation> neighbouring_pairs(const Distances& distances,
                                           std::int32_t num_neighbours) {
  const auto count = static_cast<std::int32_t>(distances.size());
  std::set<std::pair<std::int32_t, std::int32_t>> pairs;
  for (std::int32_t k = 0; k < count; ++k) {
    for (const auto other : nearest(distances, k, num_neighbours)) {
      pairs.insert(std::minmax(k, other));
    }
  }
  std::vector<std::vector<std::int32_t>> leaves;
  for (std::int32_t k = 0; k < count; ++k) leaves.push_back({k});
  for (const Join& join : ward_tree(distances, std::vector<double>(count, 1)).joins) {
    auto left = std::move(leaves[join.left]);
    const auto right = std::move(leaves[join.right]);
    std::pair closest(left[0], right[0]);
    for (const auto i : left) {
      for (const auto j : right) {
        if (distances[i][j] < distances[closest.first][closest.second]) closest = {i, j};
      }
    }
    pairs.insert(std::minmax(closest.first, closest.second));
    left.insert(left.end(), right.begin(), right.end());
    leaves.push_back(std::move(left));
  }
  std::vector<Separation> result;
  for (const auto& [first, second] : pairs) {
    result.push_back({first, second, 0, 1, 0, false, {}, {}});
  }
  return result;
}

/// Scores a sample of cluster k against each of its neighbours, one fold at a time.
void score_sample(const Partition& partition, const std::vector<Moments>& clusters, std::int32_t k,
                  const SparseRows& sample, const Cells& cells,
                  const std::vector<Separation*>& pairs, const Runner& runner) {
  std::vector<Move> moves;
  std::vector<GroupSize> held_sizes(num_folds, GroupSize(partition.data().num_batches()));
  for (std::int64_t cell = 0; cell < sample.num_cells(); ++cell) {
    const auto fold = static_cast<std::int32_t>(cell % num_folds);
    moves.push_back({cell, fold, unassigned, cells.depths[cell]});
    held_sizes[fold].add_cell(cells, cell);
  }
  GroupSums training(num_folds, partition.sums()[k]);
  tally(SampleSource(sample), moves, training, runner);
  for (std::int32_t fold = 0; fold < num_folds && fold < sample.num_cells(); ++fold) {
    GroupSize size = partition.sizes()[k];
    size.add(held_sizes[fold], -1);
    if (size.cells == 0) return;
    const Moments own(partition.data(), size, training[fold], partition.batch_factors());
    CellList held;
    for (std::int64_t cell = fold; cell < sample.num_cells(); cell += num_folds) {
      held.push_back(cell);
    }
    for (Separation* pair : pairs) {
      const bool is_first = pair->first == k;
      const Line line(is_first ? own : clusters[pair->first],
                      is_first ? clusters[pair->second] : own, partition.batch_factors(),
                      partition.data().typical_depth, runner);
      line.place(sample, cells, held, is_first ? pair->first_scores : pair->second_scores);
    }
  }
}

}  // namespace

std::vector<Separation> separate(const Partition& partition, const SeparationOptions& options,
                                 const Runner& runner) {
  if (partition.num_clusters() < 2) return {};
  const Dataset& data = partition.data();
  const auto clusters = partition.moments();
  const Landscape landscape(clusters, data, runner);
  auto pairs = neighbouring_pairs(landscape.distances, options.num_neighbours);
  std::vector<std::vector<Separation*>> pairs_of(clusters.size());
  for (Separation& pair : pairs) {
    pairs_of[pair.first].push_back(&pair);
    pairs_of[pair.second].push_back(&pair);
  }
  auto samples = partition.members();
  for (CellList& cells : samples) {
    cells = draw(cells, options.max_cells, options.seed, cells.size());
  }
  std::atomic<std::int64_t> done{0};
  for_each_sample(*data.counts, samples, runner, [&](std::int64_t k, const SparseRows& sample) {
    runner.report("Comparing clusters", done++, partition.num_clusters());
    score_sample(partition, clusters, static_cast<std::int32_t>(k), sample,
                 data.cells.subset(samples[k]), pairs_of[k], runner);
  });
  runner.for_each(static_cast<std::int64_t>(pairs.size()), [&](std::int64_t i, int) {
    judge(pairs[i], clusters[pairs[i].first].size.cells, clusters[pairs[i].second].size.cells);
  });
  return pairs;
}

std::vector<Separation> separation(const CountSource& counts,
                                   const std::vector<std::int32_t>& labels, const Design& design,
                                   const SeparationOptions& options, const Execution& execution) {
  if (options.num_neighbours < 1 || options.max_cells < 1) {
    throw std::invalid_argument("num_neighbours and max_cells must be at least 1.");
  }
  check_room(count_groups(labels, counts.num_cells(), "label"), counts.num_genes());
  const Runner runner(execution);
  const Dataset data = prepare(counts, design, options.seed, runner);
  Partition partition(data, runner);
  partition.set_labels(labels);
  std::vector<std::int32_t> present;
  for (std::int32_t k = 0; k < partition.num_clusters(); ++k) {
    if (partition.sizes()[k].cells > 0) present.push_back(k);
  }
  if (present.size() < 2) return {};
  partition.drop_smaller_than(1);
  partition.fit_batches();
  auto pairs = separate(partition, options, runner);
  for (Separation& pair : pairs) {
    pair.first = present[pair.first];
    pair.second = present[pair.second];
  }
  return pairs;
}

}  // namespace neurocensus
