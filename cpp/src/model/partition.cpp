#include "model/partition.hpp"

#include <algorithm>
#include <utility>

#include "runtime/basics.hpp"

namespace neurocensus {
namespace {

/// Times the median depth of its cluster.
constexpr float max_relative_depth = 20;
constexpr std::int64_t clusters_per_task = 8;

}  // namespace

void Partition::count_cells() {
  sizes_.assign(num_clusters(), GroupSize(data_->num_batches()));
  for (const std::int64_t cell : data_->used) {
    if (labels_[cell] >= 0) sizes_[labels_[cell]].add_cell(data_->cells, cell);
  }
}

void Partition::set_labels(Labels labels) {
  const std::vector<float>& depths = data_->cells.depths;
  const auto members = members_of(labels);
  runner_->for_each(length(members), [&](std::int64_t k, int) {
    auto own = pick(depths, members[k]);
    own.erase(std::remove(own.begin(), own.end(), 0.0F), own.end());
    if (own.empty()) return;
    const float limit = max_relative_depth * quantile(std::move(own), 0.5);
    for (const std::int64_t cell : members[k]) {
      if (depths[cell] > limit) labels[cell] = unassigned;
    }
  });
  sums_.resize(std::max(sums_.size(), members.size()));
  std::vector<Move> moves;
  for (const std::int64_t cell : data_->used) {
    if (labels[cell] == labels_[cell]) continue;
    moves.push_back({cell, std::exchange(labels_[cell], labels[cell]), labels[cell], depths[cell]});
  }
  tally(*data_->counts, moves, sums_, *runner_);
  count_cells();
}

void Partition::renumber(const Labels& numbers) {
  GroupSums sums(numbers.empty() ? 0 : *std::max_element(numbers.begin(), numbers.end()) + 1);
  for (std::int32_t k = 0; k < num_clusters(); ++k) {
    if (numbers[k] == unassigned) continue;
    GeneSums& total = sums[numbers[k]];
    if (total.empty()) {
      total = std::move(sums_[k]);
    } else {
      add_sums(total, sums_[k]);
    }
  }
  sums_ = std::move(sums);
  relabel(labels_, numbers);
  count_cells();
}

Labels Partition::drop_empty() {
  Labels numbers;
  std::int32_t kept = 0;
  for (const GroupSize& size : sizes_) numbers.push_back(size.cells > 0 ? kept++ : unassigned);
  if (kept < num_clusters()) renumber(numbers);
  return numbers;
}

std::vector<float> Partition::fit_batches() {
  if (data_->num_batches() == 0) return {};
  batch_sums_.resize(data_->num_batches());
  in_batch_sums_.resize(data_->num_cells());
  std::vector<Move> moves;
  for (const std::int64_t cell : data_->used) {
    const bool assigned = labels_[cell] >= 0;
    if (assigned == in_batch_sums_[cell]) continue;
    const std::int32_t batch = data_->cells.batches[cell];
    moves.push_back({cell, assigned ? unassigned : batch, assigned ? batch : unassigned,
                     data_->cells.depths[cell]});
    in_batch_sums_[cell] = assigned;
  }
  tally(*data_->counts, moves, batch_sums_, *runner_);
  return fit_batch_factors(*data_, sizes_, sums_, batch_sums_, *runner_);
}

Profiles Partition::profiles() {
  Profiles result;
  result.factors = fit_batches();
  result.typical_depth = static_cast<float>(data_->typical_depth);
  result.quantum = data_->quantum;
  result.groups.resize(num_clusters());
  std::vector<PooledDispersions> parts((num_clusters() + clusters_per_task - 1) /
                                       clusters_per_task);
  runner_->for_ranges(num_clusters(), clusters_per_task, [&](auto begin, auto end, int) {
    PooledDispersions& part = parts[begin / clusters_per_task] =
        PooledDispersions(data_->num_genes());
    for (auto k = begin; k < end; ++k) {
      Moments moments(*data_, sizes_[k], sums_[k], result.factors);
      part.add(moments);
      for (std::size_t g = 0; g < moments.counts.size(); ++g) {
        moments.counts[g] /= moments.exposures[g];
      }
      result.groups[k] = {std::move(moments.counts), sizes_[k].cells, sizes_[k].depth,
                          sizes_[k].square_depth};
    }
  });
  for (std::size_t i = 1; i < parts.size(); ++i) parts[0].add(parts[i]);
  result.dispersions = parts[0].values();
  result.find_levels(*runner_);
  return result;
}

}  // namespace neurocensus
