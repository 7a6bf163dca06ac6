#include "paper/em.hpp"

#include <algorithm>
#include <utility>

#include "kernels/dispatch.hpp"
#include "runtime/math.hpp"

namespace neurocensus::paper {

Mixture::Mixture(const Scaled& counts, const Columns& columns, std::int32_t num_selected,
                 const Runner& runner)
    : counts_(&counts),
      runner_(&runner),
      kernels_(kernels::select<kernels::Paper>(runner.instruction_set())),
      num_selected_(std::min(num_selected, counts.num_genes())),
      penalty_(num_selected_ * portable::log(counts.num_cells()) / 2),
      labels_(counts.num_cells(), unassigned),
      gains_(counts.num_genes()),
      candidates_(counts.num_genes()),
      leaders_(counts, columns, num_selected_, runner) {
  set_labels(std::vector<std::int32_t>(counts.num_cells()));
  totals_ = clusters_[0].sums;
  gains_ = likelihoods(totals_, counts.num_cells(), kernels_);
  for (double& gain : gains_) gain = -gain;
}

void Mixture::set_labels(const std::vector<std::int32_t>& labels) {
  const std::size_t needed = *std::max_element(labels.begin(), labels.end()) + 1;
  clusters_.resize(std::max(clusters_.size(), needed));
  Changes changes;
  for (std::int32_t cell = 0; cell < counts_->num_cells(); ++cell) {
    if (labels[cell] != labels_[cell]) changes.emplace_back(cell, labels[cell]);
  }
  apply(changes);
}

void Mixture::apply(const Changes& changes) {
  std::vector<std::vector<Transfer>> moves(clusters_.size());
  for (const auto& [cell, label] : changes) {
    if (labels_[cell] >= 0) moves[labels_[cell]].push_back({cell, -1});
    if (label >= 0) moves[label].push_back({cell, 1});
    labels_[cell] = label;
  }
  runner_->for_each(static_cast<std::int64_t>(clusters_.size()), [&](std::int64_t k, int) {
    Cluster& cluster = clusters_[k];
    if (moves[k].empty()) return;
    cluster.sums.resize(gains_.size());
    cluster.likelihoods.resize(gains_.size());
    cluster.fresh_genes = 0;
    cluster.slopes.clear();
    counts_->move_cells(moves[k], cluster.sums.data());
    for (const Transfer& transfer : moves[k]) cluster.cells += transfer.sign;
  });
  drop_empty();
}

void Mixture::drop_empty() {
  const auto is_empty = [](const Cluster& cluster) { return cluster.cells == 0; };
  if (std::none_of(clusters_.begin(), clusters_.end(), is_empty)) return;
  std::vector<std::int32_t> numbers;
  std::int32_t kept = 0;
  for (const Cluster& cluster : clusters_) {
    numbers.push_back(is_empty(cluster) ? unassigned : kept++);
    for (std::size_t g = 0; is_empty(cluster) && g < cluster.likelihoods.size(); ++g) {
      gains_[g] -= cluster.likelihoods[g];
    }
  }
  clusters_.erase(std::remove_if(clusters_.begin(), clusters_.end(), is_empty), clusters_.end());
  for (std::int32_t& label : labels_) label = label < 0 ? label : numbers[label];
  leaders_.renumber(numbers);
}

void Mixture::update_gains(std::int64_t num_genes) {
  runner_->for_ranges(num_genes, 256, [&](std::int64_t begin, std::int64_t end, int) {
    for (Cluster& cluster : clusters_) {
      const std::int64_t first = std::max(begin, cluster.fresh_genes);
      if (first >= end) continue;
      kernels_.update_likelihoods(&cluster.sums[first], cluster.cells, end - first,
                                  &cluster.likelihoods[first], &gains_[first]);
    }
  });
  for (Cluster& cluster : clusters_) cluster.fresh_genes = std::max(cluster.fresh_genes, num_genes);
}

void Mixture::select_genes() {
  const auto& bounds = counts_->gain_bounds;
  std::vector<std::int32_t> selected;
  std::int64_t examined = 0;
  while (examined < candidates_) {
    examined = std::min<std::int64_t>(candidates_ + candidates_ / 16, counts_->num_genes());
    update_gains(examined);
    selected = largest(gains_.data(), examined, num_selected_, kernels_);
    double least = gains_[selected[0]];
    for (const std::int32_t g : selected) least = std::min(least, gains_[g]);
    candidates_ = std::partition_point(bounds.begin() + selected.back() + 1, bounds.end(),
                                       [least](double bound) { return bound >= least; }) -
                  bounds.begin();
  }
  if (selected == selected_) return;
  selected_ = std::move(selected);
  leaders_.use_genes(selected_);
  for (Cluster& cluster : clusters_) cluster.slopes.clear();
}

void Mixture::find_leaders(int ranks) {
  const auto terms_of = [&](const std::vector<double>& sums, double cells) {
    std::vector<double> chosen;
    for (const std::int32_t g : selected_) chosen.push_back(sums[g]);
    return LogTerms(chosen, cells, kernels_);
  };
  // Scores are taken relative to a single cluster's, which keeps single precision enough.
  const LogTerms reference = terms_of(totals_, counts_->num_cells());
  std::vector<Leaders::Terms> all;
  std::vector<Leaders::Terms> changed;
  for (Cluster& cluster : clusters_) {
    const bool is_stale = cluster.slopes.empty();
    if (is_stale) {
      const LogTerms own = terms_of(cluster.sums, cluster.cells);
      for (std::int32_t i = 0; i < num_selected_; ++i) {
        cluster.slopes.push_back(static_cast<float>(own.log_p[i] - reference.log_p[i]));
      }
      cluster.offset = static_cast<float>(portable::log(cluster.cells / counts_->num_cells()) +
                                          own.zero_term - reference.zero_term);
    }
    all.push_back({cluster.slopes.data(), cluster.offset, static_cast<std::int32_t>(all.size())});
    if (is_stale) changed.push_back(all.back());
  }
  leaders_.update(all, changed, ranks);
}

void Mixture::converge() {
  select_genes();
  for (int iteration = 0; iteration < max_iterations; ++iteration) {
    find_leaders(1);
    const Changes changes = leaders_.changes_to(labels_);
    if (changes.empty()) return;
    apply(changes);
    select_genes();
  }
}

void Mixture::prune() {
  while (clusters_.size() > 1) {
    find_leaders(2);
    std::vector<double> losses(clusters_.size());
    for (std::int32_t cell = 0; cell < counts_->num_cells(); ++cell) {
      losses[labels_[cell]] += leaders_.margin(cell);
    }
    const auto weakest = std::min_element(losses.begin(), losses.end());
    if (*weakest >= penalty_) return;
    const auto gone = static_cast<std::int32_t>(weakest - losses.begin());
    auto labels = labels_;
    for (std::int32_t cell = 0; cell < counts_->num_cells(); ++cell) {
      if (labels[cell] == gone) {
        labels[cell] = leaders_.label(leaders_.label(0, cell) == gone ? 1 : 0, cell);
      }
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
