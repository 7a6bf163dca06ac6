#include "model/partition.hpp"

#include <algorithm>
#include <utility>

#include "model/e_step.hpp"
#include "runtime/basics.hpp"
#include "runtime/checkpoint.hpp"

namespace neurocensus {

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
  if (count > data_->num_cells()) damaged_checkpoint();
  set_labels(cells.labels);
  if (count == 0 || count_groups(cells.runners_up, data_->num_cells(), "saved label") > count ||
      (size != 0 && size != data_->num_batches() * data_->num_genes()) ||
      cells.labels != cells_.labels || drop_smaller_than(1)) {
    damaged_checkpoint();
  }
  cells_ = std::move(cells);
  factors_ = std::move(batch_factors);
}

std::int64_t Partition::set_labels(const std::vector<std::int32_t>& labels) {
  std::vector<Move> moves;
  for (const std::int64_t cell : data_->used) {
    if (labels[cell] == cells_.labels[cell]) continue;
    moves.push_back({cell, cells_.labels[cell], labels[cell], data_->cells.depths[cell]});
    if (labels[cell] >= num_clusters()) sums_.resize(labels[cell] + 1);
  }
  if (moves.empty()) return 0;
  tally(*data_->counts, moves, sums_, *runner_);
  for (const Move& move : moves) cells_.labels[move.cell] = move.to;
  count_cells();
  return static_cast<std::int64_t>(moves.size());
}

void Partition::renumber(const std::vector<std::int32_t>& numbers) {
  GroupSums sums(*std::max_element(numbers.begin(), numbers.end()) + 1);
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
  if (!moves.empty()) tally(*data_->counts, moves, batch_sums_, *runner_);
  factors_ = fit_batch_factors(*data_, sizes_, sums_, batch_sums_, *runner_);
}

Model Partition::fit() {
  auto [model, tree] = estimate(moments(), *data_, *runner_);
  model.batch_factors = factors_;
  reorder(model, tree.leaves);
  renumber(positions(tree.leaves));
  return model;
}

std::int64_t Partition::assign(const Model& model, const CellList& wanted, bool with_misfits) {
  const Assignment found =
      best_clusters(*data_->counts, model, wanted, data_->cells, with_misfits, *runner_);
  auto labels = cells_.labels;
  for (const std::int64_t cell : wanted) {
    labels[cell] = found.labels[cell];
    cells_.runners_up[cell] = found.runners_up[cell];
    cells_.probabilities[cell] = found.probabilities[cell];
    cells_.margins[cell] = found.margins[cell];
    if (with_misfits) cells_.misfits[cell] = found.misfits[cell];
  }
  return set_labels(labels);
}

}  // namespace neurocensus
