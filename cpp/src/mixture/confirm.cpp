#include "mixture/confirm.hpp"

#include <algorithm>
#include <numeric>

namespace neurocensus {
namespace {

/// Steps of EM after splits, and after each set of merges.
constexpr int first_iterations = 3;
constexpr int later_iterations = 1;
/// A cell sits out EM if its best cluster leads by more nats than this, or if neither that nor the
/// runner-up has just exchanged more than this share of its cells.
constexpr float safe_margin = 6;
constexpr double settled_turnover = 0.03;

/// Each cluster's share of the cells, when a cell with a weight counts as that many.
std::vector<double> weighted_shares(const std::vector<std::int32_t>& labels,
                                    const std::vector<double>& weights, std::int32_t num_clusters) {
  std::vector<double> shares(num_clusters);
  for (std::size_t cell = 0; cell < labels.size(); ++cell) {
    if (labels[cell] != unassigned) shares[labels[cell]] += std::max(weights[cell], 1.0);
  }
  const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
  for (double& share : shares) share /= total;
  return shares;
}

/// The cells to score: those `flagged`, and those that have lost their cluster or its rival.
Cells to_score(const Partition& partition, const CellList& cells,
               const std::vector<bool>& flagged) {
  const Assignment& state = partition.cells();
  Cells wanted{std::vector<float>(partition.data().num_cells()), partition.data().cells.batches};
  for (const std::int64_t cell : cells) {
    if (flagged[cell] || state.labels[cell] == unassigned || state.runners_up[cell] == unassigned) {
      wanted.depths[cell] = partition.data().cells.depths[cell];
    }
  }
  return wanted;
}

/// The cells near a border of a cluster that has changed much since the labels `before`.
std::vector<bool> unsettled(const Partition& partition, const CellList& cells,
                            const std::vector<std::int32_t>& before) {
  const Assignment& state = partition.cells();
  std::vector<double> allowed;
  for (const GroupSize& size : partition.sizes()) allowed.push_back(settled_turnover * size.cells);
  for (const std::int64_t cell : cells) {
    if (before[cell] == state.labels[cell]) continue;
    for (const std::int32_t k : {before[cell], state.labels[cell]}) {
      if (k != unassigned) allowed[k] -= 1;
    }
  }
  std::vector<bool> flagged(partition.data().num_cells());
  for (const std::int64_t cell : cells) {
    flagged[cell] = state.margins[cell] < safe_margin &&
                    std::min(allowed[state.labels[cell]], allowed[state.runners_up[cell]]) < 0;
  }
  return flagged;
}

}  // namespace

void fit_study_batches(Partition& partition) {
  if (partition.num_clusters() > 1) partition.fit_batches();
}

void confirm(Partition& partition, const CellList& cells, std::vector<double> weights,
             std::int32_t min_cells) {
  std::vector<bool> flagged(weights.begin(), weights.end());
  int iterations = first_iterations;
  do {
    for (int i = 0; i < iterations; ++i) {
      Model model = partition.fit();
      const auto before = partition.cells().labels;
      if (!weights.empty()) model.priors = weighted_shares(before, weights, model.num_clusters());
      weights.clear();
      partition.assign(model, to_score(partition, cells, flagged), true);
      flagged = unsettled(partition, cells, before);
      partition.drop_smaller_than(1);
      fit_study_batches(partition);
      if (std::count(flagged.begin(), flagged.end(), true) == 0) break;
    }
    iterations = later_iterations;
  } while (partition.drop_smaller_than(min_cells) || partition.merge_unsupported());
}

}  // namespace neurocensus
