#include "paper/em.hpp"

#include <algorithm>
#include <limits>

#include "kernels/dispatch.hpp"
#include "runtime/math.hpp"

namespace neurocensus::paper {
namespace {

constexpr std::int64_t block_cells = kernels::Paper::block_cells;
constexpr std::int32_t step = kernels::Paper::cluster_step;

}  // namespace

Mixture::Mixture(const Scaled& counts, std::int32_t num_selected, const Runner& runner)
    : counts_(&counts),
      runner_(&runner),
      kernels_(kernels::select<kernels::Paper>(runner.instruction_set())),
      num_selected_(std::min(num_selected, counts.num_genes())),
      penalty_(num_selected_ * portable::log(counts.num_cells()) / 2),
      labels_(counts.num_cells(), unassigned),
      baseline_(counts.num_genes()),
      gains_(counts.num_genes()),
      slot_genes_(num_selected_, -1),
      best_((counts.num_cells() + block_cells - 1) / block_cells * block_cells),
      second_(best_.size()),
      margins_(best_.size()) {
  dense_.resize(best_.size() * num_selected_);
  set_labels(std::vector<std::int32_t>(counts.num_cells()));
  kernels_.likelihoods(clusters_[0].sums.data(), counts.num_cells(), counts.num_genes(),
                       baseline_.data());
}

bool Mixture::set_labels(const std::vector<std::int32_t>& labels) {
  const auto end = labels.begin() + counts_->num_cells();
  clusters_.resize(
      std::max<std::size_t>(clusters_.size(), *std::max_element(labels.begin(), end) + 1));
  std::vector<std::vector<std::int32_t>> moves(clusters_.size());
  bool changed = false;
  for (std::int32_t cell = 0; cell < counts_->num_cells(); ++cell) {
    if (labels[cell] == labels_[cell]) continue;
    changed = true;
    for (const std::int32_t k : {labels_[cell], labels[cell]}) {
      if (k >= 0) moves[k].push_back(cell);
    }
    labels_[cell] = labels[cell];
  }
  runner_->for_each(static_cast<std::int64_t>(clusters_.size()), [&](std::int64_t k, int) {
    Cluster& cluster = clusters_[k];
    if (moves[k].empty()) return;
    cluster.sums.resize(counts_->num_genes());
    cluster.likelihoods.clear();
    for (const std::int32_t cell : moves[k]) {
      const double sign = labels_[cell] == k ? 1 : -1;
      counts_->add_cell(cell, sign, cluster.sums.data());
      cluster.cells += sign;
    }
  });
  std::vector<std::int32_t> numbers;
  std::int32_t kept = 0;
  for (const Cluster& cluster : clusters_)
    numbers.push_back(cluster.cells > 0 ? kept++ : unassigned);
  clusters_.erase(std::remove_if(clusters_.begin(), clusters_.end(),
                                 [](const Cluster& cluster) { return cluster.cells == 0; }),
                  clusters_.end());
  for (std::int32_t& label : labels_) label = label < 0 ? label : numbers[label];
  return changed;
}

void Mixture::select_genes() {
  std::vector<bool> stale;
  for (Cluster& cluster : clusters_) {
    stale.push_back(cluster.likelihoods.empty());
    cluster.likelihoods.resize(gains_.size());
  }
  runner_->for_ranges(counts_->num_genes(), 1024, [&](std::int64_t begin, std::int64_t end, int) {
    for (auto g = begin; g < end; ++g) gains_[g] = -baseline_[g];
    for (std::size_t k = 0; k < clusters_.size(); ++k) {
      Cluster& cluster = clusters_[k];
      if (stale[k]) {
        kernels_.likelihoods(&cluster.sums[begin], cluster.cells, end - begin,
                             &cluster.likelihoods[begin]);
      }
      for (auto g = begin; g < end; ++g) gains_[g] += cluster.likelihoods[g];
    }
  });
  selected_ = largest(gains_, num_selected_, selected_);
}

void Mixture::load_selected() {
  slots_.assign(selected_.size(), -1);
  std::vector<std::int32_t> free_slots;
  for (std::int32_t slot = 0; slot < num_selected_; ++slot) {
    const auto at = std::lower_bound(selected_.begin(), selected_.end(), slot_genes_[slot]);
    if (at != selected_.end() && *at == slot_genes_[slot]) {
      slots_[at - selected_.begin()] = slot;
    } else {
      free_slots.push_back(slot);
    }
  }
  auto next = free_slots.begin();
  for (std::int32_t i = 0; i < num_selected_; ++i) {
    if (slots_[i] >= 0) continue;
    slots_[i] = *next++;
    slot_genes_[slots_[i]] = selected_[i];
  }
  runner_->for_each(static_cast<std::int64_t>(free_slots.size()), [&](std::int64_t i, int) {
    const std::int32_t slot = free_slots[i];
    const auto block = [&](std::int64_t b) {
      return &dense_[(b * num_selected_ + slot) * block_cells];
    };
    for (std::int64_t b = 0; b * block_cells < counts_->num_cells(); ++b) {
      std::fill_n(block(b), block_cells, 0.0F);
    }
    const std::int32_t g = slot_genes_[slot];
    for (auto j = counts_->column_starts[g]; j < counts_->column_starts[g + 1]; ++j) {
      const auto [value, cell] = counts_->columns[j];
      block(cell / block_cells)[cell % block_cells] = value;
    }
  });
}

void Mixture::assign() {
  load_selected();
  const auto count = static_cast<std::int32_t>(clusters_.size());
  const std::int32_t padded = (count + step - 1) / step * step;
  std::vector<float> slopes(static_cast<std::size_t>(padded) * num_selected_);
  std::vector<float> offsets(padded, -std::numeric_limits<float>::infinity());
  // Terms are taken relative to the first cluster's, which keeps single precision enough.
  std::vector<GeneTerm> reference;
  for (const std::int32_t g : selected_)
    reference.emplace_back(clusters_[0].sums[g], clusters_[0].cells);
  runner_->for_each(padded / step, [&](std::int64_t group, int) {
    for (auto k = group * step; k < std::min<std::int64_t>(count, (group + 1) * step); ++k) {
      double offset = portable::log(clusters_[k].cells / counts_->num_cells());
      for (std::int32_t i = 0; i < num_selected_; ++i) {
        const GeneTerm term(clusters_[k].sums[selected_[i]], clusters_[k].cells);
        slopes[(group * num_selected_ + i) * step + k % step] =
            static_cast<float>(term.log_p - reference[i].log_p);
        offset += term.zero - reference[i].zero;
      }
      offsets[k] = static_cast<float>(offset);
    }
  });
  runner_->for_ranges(counts_->num_cells(), 16 * block_cells, [&](auto begin, auto end, int) {
    for (auto cell = begin; cell < end; cell += block_cells) {
      kernels_.assign_block(&dense_[cell * num_selected_], slots_.data(), num_selected_,
                            slopes.data(), offsets.data(), padded, &best_[cell], &second_[cell],
                            &margins_[cell]);
    }
  });
}

void Mixture::converge() {
  for (int iteration = 0; iteration <= max_iterations; ++iteration) {
    select_genes();
    assign();
    if (iteration == max_iterations || !set_labels(best_)) return;
  }
}

void Mixture::prune() {
  while (clusters_.size() > 1) {
    std::vector<double> losses(clusters_.size());
    for (std::int32_t cell = 0; cell < counts_->num_cells(); ++cell)
      losses[labels_[cell]] += margins_[cell];
    const auto weakest = std::min_element(losses.begin(), losses.end());
    if (*weakest >= penalty_) return;
    const auto gone = static_cast<std::int32_t>(weakest - losses.begin());
    auto labels = labels_;
    for (std::int32_t cell = 0; cell < counts_->num_cells(); ++cell) {
      if (labels[cell] == gone) labels[cell] = best_[cell] == gone ? second_[cell] : best_[cell];
    }
    set_labels(labels);
    converge();
  }
}

double Mixture::score() const {
  double score = penalty_;
  for (const std::int32_t g : selected_) score += gains_[g];
  for (const Cluster& cluster : clusters_) {
    score += cluster.cells * portable::log(cluster.cells / counts_->num_cells()) - penalty_;
  }
  return score;
}

}  // namespace neurocensus::paper
