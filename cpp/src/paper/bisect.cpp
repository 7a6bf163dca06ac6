#include "paper/bisect.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "kernels/dispatch.hpp"
#include "runtime/math.hpp"

namespace neurocensus::paper {
namespace {

using Entry = Scaled::Entry;
constexpr std::int32_t num_seeds = 10;
constexpr double no_gain = -std::numeric_limits<double>::infinity();

/// One cluster's part of a gene's column, with cells numbered within the cluster.
struct Column {
  const Entry* entries = nullptr;
  std::int32_t size = 0;
  std::int32_t first_above = 0;  ///< The first entry above the gene's best threshold.
};

/// A cluster to be split.
struct Parent {
  const std::vector<std::int32_t>* cells = nullptr;
  const Mixture::Cluster* cluster = nullptr;
  std::vector<Column> columns;
  std::vector<double> baseline;    ///< Each gene's log-likelihood without a split.
  std::vector<double> seed_gains;  ///< Each gene's gain at its best threshold.
};

struct Scratch {
  std::vector<double> sums;
  std::vector<double> cells;

  std::vector<double> likelihoods;
};

/// Tries every threshold between two distinct values of a gene, by cumulative sums.
void find_threshold(Parent& parent, std::int64_t g, Scratch& scratch,
                    const kernels::Paper& kernels) {
  Column& column = parent.columns[g];
  const double total = parent.cluster->sums[g];
  const double zeros = parent.cluster->cells - column.size;
  if (scratch.sums.size() <= static_cast<std::size_t>(column.size)) {
    for (auto* array : {&scratch.sums, &scratch.cells, &scratch.likelihoods}) {
      array->resize(column.size + 1);
    }
  }
  std::int64_t count = 0;
  double below = 0;
  float previous = zeros > 0 || column.size == 0 ? 0 : column.entries[0].value;
  for (std::int32_t i = 0; i < column.size; ++i) {
    scratch.sums[count] = below;
    scratch.cells[count] = zeros + i;

    count += column.entries[i].value > previous ? 1 : 0;
    previous = column.entries[i].value;
    below += previous;
  }
  if (count == 0) return;
  kernels.split_likelihoods(scratch.sums.data(), scratch.cells.data(), total, parent.cluster->cells,
                            count, scratch.likelihoods.data());
  const auto best = std::find(scratch.likelihoods.begin(), scratch.likelihoods.begin() + count - 1,
                              kernels.maximum(scratch.likelihoods.data(), count));
  parent.seed_gains[g] = *best - parent.baseline[g];
  column.first_above =
      static_cast<std::int32_t>(scratch.cells[best - scratch.likelihoods.begin()] - zeros);
}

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
  double run(std::int32_t seed_gene, const Runner& runner) {
    const Column& seed = parent_->columns[seed_gene];
    std::vector<double> odds(above_.size(), -1);
    for (auto i = seed.first_above; i < seed.size; ++i) odds[seed.entries[i].cell] = 1;
    if (2 * static_cast<std::size_t>(seed.size - seed.first_above) > above_.size()) {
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
    bool moved = false;
    for (std::size_t i = 0; i < odds.size(); ++i) {
      if ((odds[i] > 0) == (above_[i] != 0)) continue;
      above_[i] = odds[i] > 0 ? 1 : 0;
      const double sign = odds[i] > 0 ? 1 : -1;
      counts_->add_cell((*parent_->cells)[i], sign, sums_.data());
      num_above_ += sign;
      moved = true;
    }
    return moved;
  }

  void select_genes() {
    kernels_.split_gains(sums_.data(), num_above_, parent_->cluster->sums.data(),
                         parent_->cluster->cells, parent_->baseline.data(), counts_->num_genes(),
                         gains_.data());
    selected_ = largest(gains_, num_selected_, kernels_);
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
    for (std::size_t i = 0; i < selected_.size(); ++i) {
      const double slope = high.log_p[i] - low.log_p[i];
      const Column column = parent_->columns[selected_[i]];
      for (std::int32_t j = 0; j < column.size; ++j) {
        odds[column.entries[j].cell] += slope * column.entries[j].value;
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

/// Gives each parent its columns, in `grouped`, and each gene's best threshold.
void scan_genes(const Scaled& counts, std::vector<Parent>& parents, std::vector<Entry>& grouped,
                const kernels::Paper& kernels, const Runner& runner) {
  // Cells of clusters whose split is known go to an extra group at the end.
  const auto others = static_cast<std::int32_t>(parents.size());
  std::vector<std::pair<std::int32_t, std::int32_t>> places(counts.num_cells(), {others, 0});
  for (std::int32_t p = 0; p < others; ++p) {
    std::int32_t place = 0;
    for (const std::int32_t cell : *parents[p].cells) places[cell] = {p, place++};
  }
  runner.resize(grouped, counts.columns.size());
  runner.for_ranges(counts.num_genes(), 64, [&](std::int64_t begin, std::int64_t end, int) {
    Scratch scratch;
    std::vector<std::int64_t> starts;
    for (auto g = begin; g < end; ++g) {
      const Entry* first = counts.columns.data() + counts.column_starts[g];
      const Entry* last = counts.columns.data() + counts.column_starts[g + 1];
      starts.assign(others + 3, 0);
      starts[0] = starts[1] = counts.column_starts[g];
      for (const Entry* entry = first; entry != last; ++entry)
        ++starts[places[entry->cell].first + 2];
      std::partial_sum(starts.begin() + 1, starts.end(), starts.begin() + 1);
      for (const Entry* entry = first; entry != last; ++entry) {
        const auto [p, place] = places[entry->cell];
        grouped[starts[p + 1]++] = {entry->value, place};
      }
      for (std::int32_t p = 0; p < others; ++p) {
        parents[p].columns[g] = {grouped.data() + starts[p],
                                 static_cast<std::int32_t>(starts[p + 1] - starts[p]), 0};
        find_threshold(parents[p], g, scratch, kernels);
      }
    }
  });
}

}  // namespace

std::vector<std::int32_t> Bisector::split_all(const Mixture& mixture) {
  const auto kernels = kernels::select<kernels::Paper>(runner_->instruction_set());
  const std::int32_t num_genes = counts_->num_genes();
  std::vector<std::int32_t> labels = mixture.labels();
  std::vector<Members> members(mixture.clusters().size());
  for (std::int32_t cell = 0; cell < counts_->num_cells(); ++cell)
    members[labels[cell]].push_back(cell);
  std::vector<Parent> parents;
  for (std::size_t k = 0; k < members.size(); ++k) {
    if (!known_.emplace(members[k], Members()).second) continue;
    const Mixture::Cluster& cluster = mixture.clusters()[k];
    Parent& parent = parents.emplace_back(
        Parent{&members[k], &cluster, std::vector<Column>(num_genes),
               std::vector<double>(num_genes), std::vector<double>(num_genes, no_gain)});
    kernels.likelihoods(cluster.sums.data(), cluster.cells, num_genes, parent.baseline.data());
  }
  std::stable_sort(parents.begin(), parents.end(),
                   [](auto& a, auto& b) { return a.cells->size() > b.cells->size(); });
  if (!parents.empty()) scan_genes(*counts_, parents, grouped_, kernels, *runner_);

  struct Trial {
    std::size_t parent;
    std::int32_t seed_gene;
    double gain;
    Members leavers;
  };
  std::vector<Trial> trials;
  for (std::size_t p = 0; p < parents.size(); ++p) {
    for (const std::int32_t g : largest(parents[p].seed_gains, num_seeds, kernels)) {
      if (parents[p].seed_gains[g] > no_gain) trials.push_back({p, g, no_gain, {}});
    }
  }
  runner_->for_each(static_cast<std::int64_t>(trials.size()), [&](std::int64_t i, int) {
    TwoClusters em(*counts_, parents[trials[i].parent], num_selected_, kernels);
    trials[i].gain = em.run(trials[i].seed_gene, *runner_);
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
