#include "search/confirm.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>

#include "kernels/dispatch.hpp"
#include "model/gain.hpp"
#include "search/tuning.hpp"

namespace neurocensus {
namespace {

constexpr double apart = std::numeric_limits<double>::infinity();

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
CellList to_score(const Partition& partition, const CellList& cells,
                  const std::vector<bool>& flagged) {
  const Assignment& state = partition.cells();
  CellList wanted;
  for (const std::int64_t cell : cells) {
    if (flagged[cell] || state.labels[cell] == unassigned || state.runners_up[cell] == unassigned) {
      wanted.push_back(cell);
    }
  }
  return wanted;
}

/// The cells near a border of a cluster that has changed much since the labels `before`.
std::vector<bool> unsettled(const Partition& partition, const CellList& cells,
                            const std::vector<std::int32_t>& before) {
  const Assignment& state = partition.cells();
  std::vector<double> allowed;
  for (const GroupSize& size : partition.sizes())
    allowed.push_back(tuning.settled_turnover * size.cells);
  for (const std::int64_t cell : cells) {
    if (before[cell] == state.labels[cell]) continue;
    for (const std::int32_t k : {before[cell], state.labels[cell]}) {
      if (k != unassigned) allowed[k] -= 1;
    }
  }
  std::vector<bool> flagged(partition.data().num_cells());
  for (const std::int64_t cell : cells) {
    flagged[cell] = state.margins[cell] < tuning.safe_margin &&
                    std::min(allowed[state.labels[cell]], allowed[state.runners_up[cell]]) < 0;
  }
  return flagged;
}

}  // namespace

bool merge_unsupported(Partition& partition, const Runner& runner) {
  const std::int32_t count = partition.num_clusters();
  if (count < 2) return false;
  const auto kernels = kernels::select<kernels::Mixture>(runner.instruction_set());
  auto clusters = partition.moments();
  Landscape landscape(clusters, partition.data(), runner);
  using Pair = std::pair<std::int32_t, std::int32_t>;
  std::map<Pair, double> gains;
  std::vector<std::int32_t> owners(count);
  std::iota(owners.begin(), owners.end(), 0);
  std::vector<std::int32_t> stale = owners;
  while (true) {
    std::vector<std::map<Pair, double>::iterator> fresh;
    for (const std::int32_t k : stale) {
      for (const std::int32_t other : nearest(landscape.distances, k, tuning.merge_candidates)) {
        const auto [entry, is_new] = gains.emplace(std::minmax(k, other), 0);
        if (is_new) fresh.push_back(entry);
      }
    }
    runner.for_each(static_cast<std::int64_t>(fresh.size()), [&](std::int64_t i, int) {
      const auto [a, b] = fresh[i]->first;
      fresh[i]->second = split_gain(clusters[a], clusters[b], partition.data(), kernels);
    });
    // Of the pairs that the score does not support, the closest merges first.
    const auto distance = [&](const auto& entry) {
      const auto [a, b] = entry.first;
      return entry.second > 0 ? apart : landscape.distances[a][b];
    };
    const auto closest = std::min_element(
        gains.begin(), gains.end(), [&](auto& x, auto& y) { return distance(x) < distance(y); });
    if (closest == gains.end() || closest->second > 0) break;

    const auto [kept, gone] = closest->first;
    clusters[kept] += clusters[gone];
    landscape.profiles[kept] = landscape.profile(clusters[kept]);
    std::replace(owners.begin(), owners.end(), gone, kept);
    for (std::int32_t k = 0; k < count; ++k) {
      auto& distances = landscape.distances;
      distances[k][gone] = distances[gone][k] = apart;
      if (owners[k] != k) continue;
      distances[k][kept] = distances[kept][k] =
          divergence(landscape.profiles[k], landscape.profiles[kept], kernels);
    }
    stale = {kept};
    for (auto entry = gains.begin(); entry != gains.end();) {
      const auto [a, b] = entry->first;
      if (owners[a] != kept && owners[b] != kept) {
        ++entry;
        continue;
      }
      stale.push_back(owners[a] == kept ? owners[b] : a);
      entry = gains.erase(entry);
    }
  }
  partition.renumber(number_sets(owners));
  return partition.num_clusters() < count;
}

void fit_study_batches(Partition& partition) {
  if (partition.num_clusters() > 1) partition.fit_batches();
}

void confirm(Partition& partition, const CellList& cells, std::vector<double> weights,
             std::int32_t min_cells, const Runner& runner) {
  std::vector<bool> flagged(weights.begin(), weights.end());
  int iterations = tuning.confirm_iterations;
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
    iterations = tuning.reconfirm_iterations;
  } while (partition.drop_smaller_than(min_cells) || merge_unsupported(partition, runner));
}

}  // namespace neurocensus
