#include "mixture/partition.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>
#include <utility>

#include "kernels/dispatch.hpp"
#include "mixture/checkpoint.hpp"
#include "mixture/numbering.hpp"
#include "mixture/score.hpp"

namespace neurocensus {
namespace {

/// Nearest clusters with which each is tested for a merge.
constexpr std::int32_t merge_candidates = 3;
constexpr double apart = std::numeric_limits<double>::infinity();

}  // namespace

Partition::Partition(const Dataset& data, const Runner& runner)
    : data_(&data), runner_(&runner), cells_(data.num_cells()), factors_(data.prior_factors) {}

std::vector<CellList> Partition::members() const {
  std::vector<CellList> lists(num_clusters());
  for (std::int64_t cell = 0; cell < data_->num_cells(); ++cell) {
    if (cells_.labels[cell] >= 0) lists[cells_.labels[cell]].push_back(cell);
  }
  return lists;
}

std::vector<Moments> Partition::moments() const {
  std::vector<Moments> moments(num_clusters());
  runner_->for_each(num_clusters(), [&](std::int64_t k, int) {
    moments[k] = Moments(*data_, sizes_[k], sums_[k], factors_);
  });
  return moments;
}

void Partition::count_cells() {
  sizes_.assign(num_clusters(), GroupSize(data_->num_batches()));
  for (std::int64_t cell = 0; cell < data_->num_cells(); ++cell) {
    if (cells_.labels[cell] >= 0) sizes_[cells_.labels[cell]].add_cell(data_->cells, cell);
  }
}

void Partition::restore(Assignment cells, std::vector<float> batch_factors) {
  const std::int32_t count = count_groups(cells.labels, data_->num_cells(), "saved label");
  const auto size = static_cast<std::int64_t>(batch_factors.size());
  set_labels(cells.labels);
  if (count == 0 || count_groups(cells.runners_up, data_->num_cells(), "saved label") > count ||
      (size != 0 && size != data_->num_batches() * data_->num_genes()) ||
      cells.labels != cells_.labels || drop_smaller_than(1)) {
    damaged_checkpoint();
  }
  cells_ = std::move(cells);
  factors_ = std::move(batch_factors);
}

std::int64_t Partition::set_labels(std::vector<std::int32_t> labels) {
  std::vector<Move> moves;
  for (std::int64_t cell = 0; cell < data_->num_cells(); ++cell) {
    const float depth = data_->cells.depths[cell];
    if (depth == 0) labels[cell] = unassigned;
    if (labels[cell] == cells_.labels[cell]) continue;
    moves.push_back({cell, cells_.labels[cell], labels[cell], depth});
    if (labels[cell] >= num_clusters()) sums_.resize(labels[cell] + 1);
  }
  if (moves.empty()) return 0;
  data_->counts->tally(moves, sums_, runner_->nested());
  cells_.labels = std::move(labels);
  count_cells();
  return static_cast<std::int64_t>(moves.size());
}

void Partition::renumber(const std::vector<std::int32_t>& numbers) {
  std::vector<GeneSums> sums(*std::max_element(numbers.begin(), numbers.end()) + 1);
  for (std::int32_t k = 0; k < num_clusters(); ++k) {
    if (numbers[k] == unassigned) continue;
    GeneSums& total = sums[numbers[k]];
    if (total.empty()) {
      total = std::move(sums_[k]);
    } else {
      std::transform(total.begin(), total.end(), sums_[k].begin(), total.begin(), std::plus<>());
    }
  }
  sums_ = std::move(sums);
  for (std::int64_t cell = 0; cell < data_->num_cells(); ++cell) {
    std::int32_t& label = cells_.labels[cell];
    std::int32_t& runner_up = cells_.runners_up[cell];
    if (label >= 0) label = numbers[label];
    if (runner_up >= 0) runner_up = numbers[runner_up] == label ? unassigned : numbers[runner_up];
  }
  count_cells();
}

bool Partition::drop_smaller_than(double min_cells) {
  double largest = 0;
  for (const GroupSize& size : sizes_) largest = std::max(largest, size.cells);
  std::vector<std::int32_t> numbers;
  std::int32_t kept = 0;
  for (const GroupSize& size : sizes_) {
    const bool keep =
        size.cells >= min_cells || (size.cells == largest && kept == 0 && largest < min_cells);
    numbers.push_back(keep ? kept++ : unassigned);
  }
  if (kept == num_clusters()) return false;
  renumber(numbers);
  return true;
}

bool Partition::merge_unsupported() {
  const std::int32_t count = num_clusters();
  if (count < 2) return false;
  const auto kernels = kernels::select<kernels::Mixture>(runner_->instruction_set());
  auto clusters = moments();
  Landscape landscape(clusters, *data_, *runner_);
  using Pair = std::pair<std::int32_t, std::int32_t>;
  std::map<Pair, double> gains;
  std::vector<std::int32_t> owners(count);
  std::iota(owners.begin(), owners.end(), 0);
  std::vector<std::int32_t> stale = owners;
  while (true) {
    std::vector<std::map<Pair, double>::iterator> fresh;
    for (const std::int32_t k : stale) {
      for (const std::int32_t other : nearest(landscape.distances, k, merge_candidates)) {
        const auto [entry, is_new] = gains.emplace(std::minmax(k, other), 0);
        if (is_new) fresh.push_back(entry);
      }
    }
    runner_->for_each(static_cast<std::int64_t>(fresh.size()), [&](std::int64_t i, int) {
      const auto [a, b] = fresh[i]->first;
      fresh[i]->second = split_gain(clusters[a], clusters[b], *data_, kernels);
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
  renumber(number_sets(owners));
  return num_clusters() < count;
}

void Partition::fit_batches() {
  if (data_->num_batches() == 0) return;
  batch_sums_.resize(data_->num_batches());
  in_batch_sums_.resize(data_->num_cells());
  std::vector<Move> moves;
  for (std::int64_t cell = 0; cell < data_->num_cells(); ++cell) {
    const bool assigned = cells_.labels[cell] >= 0;
    if (assigned == in_batch_sums_[cell]) continue;
    const std::int32_t batch = data_->cells.batches[cell];
    moves.push_back({cell, assigned ? unassigned : batch, assigned ? batch : unassigned,
                     data_->cells.depths[cell]});
    in_batch_sums_[cell] = assigned;
  }
  if (!moves.empty()) data_->counts->tally(moves, batch_sums_, runner_->nested());
  factors_ = fit_batch_factors(*data_, sizes_, sums_, batch_sums_, *runner_);
}

Model Partition::fit() {
  auto [model, tree] = estimate(moments(), *data_, *runner_);
  model.batch_factors = factors_;
  reorder(model, tree.leaves);
  renumber(positions(tree.leaves));
  return model;
}

std::int64_t Partition::assign(const Model& model, const Cells& wanted, bool with_misfits) {
  const Assignment found = data_->counts->assign(model, wanted, with_misfits, runner_->nested());
  auto labels = cells_.labels;
  for (std::int64_t cell = 0; cell < data_->num_cells(); ++cell) {
    if (wanted.depths[cell] == 0) continue;
    labels[cell] = found.labels[cell];
    cells_.runners_up[cell] = found.runners_up[cell];
    cells_.probabilities[cell] = found.probabilities[cell];
    cells_.margins[cell] = found.margins[cell];
    if (with_misfits) cells_.misfits[cell] = found.misfits[cell];
  }
  return set_labels(std::move(labels));
}

void reorder(Model& model, const std::vector<std::int32_t>& order) {
  std::vector<double> priors;
  std::vector<float> means;
  means.reserve(model.means.size());
  for (const std::int32_t k : order) {
    priors.push_back(model.priors[k]);
    const auto row = model.means.begin() + k * model.num_genes;
    means.insert(means.end(), row, row + model.num_genes);
  }
  model.priors = std::move(priors);
  model.means = std::move(means);
}

}  // namespace neurocensus
