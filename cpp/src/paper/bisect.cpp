#include "paper/bisect.hpp"

#include <algorithm>
#include <utility>

#include "kernels/dispatch.hpp"
#include "paper/seeds.hpp"
#include "runtime/math.hpp"

namespace neurocensus::paper {
namespace {

/// EM with two clusters on one parent's cells, choosing the genes afresh at each step.
class TwoClusters {
 public:
  TwoClusters(const Scaled& counts, const Parent& parent, std::int32_t num_selected,
              const kernels::Paper& kernels)
      : counts_(&counts),
        parent_(&parent),
        kernels_(kernels),
        num_selected_(num_selected),
        above_(parent.cells->size()),
        sums_(counts.num_genes()),
        gains_(sums_.size()) {}

  /// Starts from a gene's threshold. Returns the sum of the selected genes' gains.
  double run(const Seed& seed, const Runner& runner) {
    std::vector<double> odds(above_.size(), -1);
    for (const auto [value, place] : parent_->columns.genes[seed.gene]) {
      if (value >= seed.threshold) odds[place - parent_->columns.first_place] = 1;
    }
    if (2 * std::count(odds.begin(), odds.end(), 1) > odds.end() - odds.begin()) {
      std::fill(above_.begin(), above_.end(), 1);
      sums_ = parent_->cluster->sums;
      num_above_ = parent_->cluster->cells;
    }
    move_cells(odds);
    for (int iteration = 0;; ++iteration) {
      if (num_above_ == 0 || num_above_ == parent_->cluster->cells) return no_gain;
      runner.poll();
      select_genes();
      if (iteration == max_iterations || !move_cells(log_odds())) break;
    }
    double total = 0;
    for (const std::int32_t i : selected_) total += gains_[i];
    return total;
  }

  /// The side without the parent's first cell.
  [[nodiscard]] std::vector<std::int32_t> leavers() const {
    std::vector<std::int32_t> cells;
    for (std::size_t i = 0; i < above_.size(); ++i) {
      if (above_[i] != above_[0]) cells.push_back((*parent_->cells)[i]);
    }
    return cells;
  }

 private:
  bool move_cells(const std::vector<double>& odds) {
    std::vector<Transfer> transfers;
    for (std::size_t i = 0; i < odds.size(); ++i) {
      if ((odds[i] > 0) == (above_[i] != 0)) continue;
      above_[i] = odds[i] > 0 ? 1 : 0;
      transfers.push_back({(*parent_->cells)[i], odds[i] > 0 ? 1.0F : -1.0F});
      num_above_ += transfers.back().sign;
    }
    counts_->move_cells(transfers, sums_.data());
    return !transfers.empty();
  }

  void select_genes() {
    kernels_.split_gains(sums_.data(), num_above_, parent_->cluster->sums.data(),
                         parent_->cluster->cells, parent_->cluster->likelihoods.data(),
                         counts_->num_genes(), gains_.data());
    selected_ = largest(gains_.data(), counts_->num_genes(), num_selected_, kernels_);
  }

  [[nodiscard]] std::vector<double> log_odds() const {
    const double num_below = parent_->cluster->cells - num_above_;
    std::vector<double> sums_above;
    std::vector<double> sums_below;
    for (const std::int32_t g : selected_) {
      sums_above.push_back(sums_[g]);
      sums_below.push_back(parent_->cluster->sums[g] - sums_[g]);
    }
    const LogTerms high(sums_above, num_above_, kernels_);
    const LogTerms low(sums_below, num_below, kernels_);
    std::vector<double> odds(
        above_.size(), portable::log(num_above_ / num_below) + high.zero_term - low.zero_term);
    const std::int32_t first_place = parent_->columns.first_place;
    for (std::size_t i = 0; i < selected_.size(); ++i) {
      const double slope = high.log_p[i] - low.log_p[i];
      for (const auto [value, place] : parent_->columns.genes[selected_[i]]) {
        odds[place - first_place] += slope * value;
      }
    }
    return odds;
  }

  const Scaled* counts_;
  const Parent* parent_;
  kernels::Paper kernels_;
  std::int32_t num_selected_;
  std::vector<std::uint8_t> above_;
  double num_above_ = 0;
  std::vector<double> sums_;  ///< Of the side above, for every gene.
  std::vector<double> gains_;
  std::vector<std::int32_t> selected_;
};

}  // namespace

std::vector<std::int32_t> Bisector::split_all(const Mixture& mixture) {
  const auto kernels = kernels::select<kernels::Paper>(runner_->instruction_set());
  std::vector<std::int32_t> labels = mixture.labels();
  std::vector<Members> members(mixture.clusters().size());
  for (std::int32_t cell = 0; cell < counts_->num_cells(); ++cell) {
    members[labels[cell]].push_back(cell);
  }
  std::vector<const Members*> unknown;
  for (const Members& cells : members) {
    if (known_.emplace(cells, Members()).second) unknown.push_back(&cells);
  }
  std::stable_sort(unknown.begin(), unknown.end(),
                   [](auto* a, auto* b) { return a->size() > b->size(); });
  auto parts = columns_->group(unknown, *runner_);
  std::vector<Parent> parents(unknown.size());
  std::vector<std::vector<Seed>> seeds(unknown.size());
  runner_->for_each(static_cast<std::int64_t>(parents.size()), [&](std::int64_t p, int) {
    const Mixture::Cluster& cluster = mixture.clusters()[unknown[p] - members.data()];
    parents[p] = {unknown[p], &cluster, std::move(parts[p])};
    seeds[p] = find_seeds(parents[p], kernels, *runner_);
  });

  struct Trial {
    std::size_t parent;
    Seed seed;
    double gain;
    Members leavers;
  };
  std::vector<Trial> trials;
  for (std::size_t p = 0; p < parents.size(); ++p) {
    for (const Seed& seed : seeds[p]) trials.push_back({p, seed, no_gain, {}});
  }
  runner_->for_each(static_cast<std::int64_t>(trials.size()), [&](std::int64_t i, int) {
    TwoClusters em(*counts_, parents[trials[i].parent], num_selected_, kernels);
    trials[i].gain = em.run(trials[i].seed, *runner_);
    trials[i].leavers = em.leavers();
  });
  std::vector<double> best(parents.size(), no_gain);
  for (Trial& trial : trials) {
    if (trial.gain <= best[trial.parent]) continue;
    best[trial.parent] = trial.gain;
    known_[*parents[trial.parent].cells] = std::move(trial.leavers);
  }
  for (std::size_t k = 0; k < members.size(); ++k) {
    for (const std::int32_t cell : known_[members[k]]) {
      labels[cell] = static_cast<std::int32_t>(members.size() + k);
    }
  }
  return labels;
}

}  // namespace neurocensus::paper
