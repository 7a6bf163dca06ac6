#include "search/search.hpp"

#include <algorithm>
#include <atomic>
#include <map>
#include <stdexcept>
#include <string>
#include <utility>

#include "runtime/checkpoint.hpp"
#include "runtime/random.hpp"
#include "search/confirm.hpp"
#include "search/split.hpp"
#include "search/tuning.hpp"

namespace neurocensus {
namespace {

constexpr std::int32_t never = -1;

/// The commonest of some values, and how often it occurs.
std::pair<std::int32_t, std::int64_t> mode(const std::vector<std::int32_t>& values,
                                           const CellList& cells) {
  std::map<std::int32_t, std::int64_t> counts;
  for (const std::int64_t cell : cells) ++counts[values[cell]];
  return *std::max_element(counts.begin(), counts.end(),
                           [](const auto& a, const auto& b) { return a.second < b.second; });
}

class Search {
 public:
  Search(Partition& partition, const ClusterOptions& options, const Runner& runner)
      : partition_(&partition),
        data_(&partition.data()),
        options_(&options),
        runner_(&runner),
        all_cells_(data_->used),
        last_search_(data_->num_cells(), never) {}

  SearchOutcome run() {
    if (options_->resume) {
      restore(*options_->resume);
    } else {
      start();
    }
    bool converged = false;
    while (true) {
      const auto members = partition_->members();
      const auto pending =
          stalls_ < tuning.max_stalls ? changed_clusters(members) : std::vector<std::int32_t>();
      if (pending.empty() || round_ == options_->rounds) {
        converged = pending.empty();
        if (cells_.size() == all_cells_.size()) break;
        next_stage();
        continue;
      }
      ++round_;
      run_round(members, pending);
      if (options_->save) options_->save(checkpoint());
    }
    return {round_, converged};
  }

 private:
  /// The cells of the smallest stage with more than `count`. Each stage holds the one before.
  [[nodiscard]] CellList stage_above(std::int64_t count) const {
    std::vector<std::int64_t> sizes;
    for (auto size = tuning.first_stage_cells;
         2 * size <= static_cast<std::int64_t>(all_cells_.size()); size *= tuning.stage_growth) {
      if (size > count) sizes.push_back(size);
    }
    CellList cells = all_cells_;
    for (auto size = sizes.rbegin(); size != sizes.rend(); ++size) {
      cells = draw(cells, *size, options_->seed, *size);
    }
    return cells;
  }

  void start() {
    auto labels = options_->initial_labels;
    cells_ = labels.empty() ? stage_above(0) : all_cells_;
    labels.resize(data_->num_cells(), unassigned);
    if (std::all_of(cells_.begin(), cells_.end(),
                    [&](auto c) { return labels[c] == unassigned; })) {
      for (const std::int64_t cell : cells_) labels[cell] = 0;
    }
    partition_->set_labels(labels);
    partition_->drop_smaller_than(1);
    if (options_->initial_labels.empty()) return;
    check_memory(partition_->num_clusters());
    fit_study_batches(*partition_);
    confirm(*partition_, cells_, std::vector<double>(data_->num_cells()), options_->min_cells,
            *runner_);
  }

  void next_stage() {
    runner_->report("Taking in more cells", 0, 0);
    cells_ = stage_above(static_cast<std::int64_t>(cells_.size()));
    partition_->assign(partition_->fit(), cells_, true);
    partition_->drop_smaller_than(1);
    fit_study_batches(*partition_);
    std::fill(last_search_.begin(), last_search_.end(), never);
    stalls_ = 0;
    most_clusters_ = partition_->num_clusters();
  }

  [[nodiscard]] std::vector<std::int32_t> changed_clusters(
      const std::vector<CellList>& members) const {
    std::vector<std::int32_t> changed;
    for (std::int32_t k = 0; k < partition_->num_clusters(); ++k) {
      const auto size = static_cast<std::int64_t>(members[k].size());
      if (size < 2 * static_cast<std::int64_t>(options_->min_cells)) continue;
      const auto [search, shared] = mode(last_search_, members[k]);
      if (search == never ||
          static_cast<double>(shared) < tuning.unchanged_share * static_cast<double>(size)) {
        changed.push_back(k);
      }
    }
    return changed;
  }

  [[nodiscard]] CellList choose_sample(CellList cells, std::uint64_t item) const {
    if (static_cast<std::int64_t>(cells.size()) <= tuning.sample_cells) return cells;
    const auto& misfits = partition_->cells().misfits;
    const auto worst = std::stable_partition(cells.begin(), cells.end(),
                                             [&](auto cell) { return misfits[cell] > 0; });
    const auto taken =
        cells.begin() + std::min<std::ptrdiff_t>(tuning.worst_cells, worst - cells.begin());
    std::nth_element(cells.begin(), taken, worst, [&](auto i, auto j) {
      return std::pair(misfits[i], j) > std::pair(misfits[j], i);
    });
    std::sort(taken, cells.end());
    CellList sample = draw({taken, cells.end()}, tuning.sample_cells - (taken - cells.begin()),
                           options_->seed, item);
    sample.insert(sample.end(), cells.begin(), taken);
    std::sort(sample.begin(), sample.end());
    return sample;
  }

  void run_round(const std::vector<CellList>& members, const std::vector<std::int32_t>& pending) {
    const std::int32_t first_search = num_searches_;
    std::vector<CellList> samples;
    for (const std::int32_t k : pending) {
      for (const std::int64_t cell : members[k]) last_search_[cell] = num_searches_;
      samples.push_back(choose_sample(members[k], 2 + num_searches_++));
    }
    std::vector<std::vector<std::int32_t>> splits(pending.size());
    std::atomic<std::int64_t> done{0};
    for_each_sample(*data_->counts, samples, *runner_, [&](std::int64_t i, SparseRows sample) {
      runner_->report("Round " + std::to_string(round_), done++,
                      static_cast<std::int64_t>(pending.size()));
      const double sampled =
          static_cast<double>(samples[i].size()) / static_cast<double>(members[pending[i]].size());
      const SplitOptions options{
          options_->min_cells, tuning.min_tile_share * static_cast<double>(cells_.size()) * sampled,
          Random(options_->seed, first_search + i).bits()};
      splits[i] = find_split(std::move(sample), samples[i], *data_, partition_->batch_factors(),
                             options, *runner_);
    });
    try_splits(members, pending, samples, splits);
  }

  void try_splits(const std::vector<CellList>& members, const std::vector<std::int32_t>& pending,
                  const std::vector<CellList>& samples,
                  const std::vector<std::vector<std::int32_t>>& splits) {
    // A cluster that split is dissolved, and its parts start from their cells in the sample.
    std::vector<std::int32_t> numbers(members.size());
    std::vector<std::vector<CellList>> parts(pending.size());
    for (std::size_t i = 0; i < pending.size(); ++i) {
      for (std::size_t j = 0; j < splits[i].size(); ++j) {
        numbers[pending[i]] = unassigned;
        parts[i].resize(std::max<std::size_t>(parts[i].size(), splits[i][j] + 1));
        parts[i][splits[i][j]].push_back(samples[i][j]);
      }
    }
    std::int32_t next = 0;
    for (std::int32_t& number : numbers) number = number == unassigned ? unassigned : next++;
    if (next == partition_->num_clusters()) return;
    partition_->renumber(numbers);
    auto labels = partition_->cells().labels;
    std::vector<double> weights(data_->num_cells());
    for (std::size_t i = 0; i < pending.size(); ++i) {
      for (const CellList& part : parts[i]) {
        for (const std::int64_t cell : part) {
          labels[cell] = next;
          weights[cell] = static_cast<double>(members[pending[i]].size()) /
                          static_cast<double>(samples[i].size());
        }
        ++next;
      }
    }
    check_memory(next);
    partition_->set_labels(labels);
    confirm(*partition_, cells_, std::move(weights), options_->min_cells, *runner_);

    // Where the parts have stayed apart, each is searched in its turn.
    for (std::size_t i = 0; i < pending.size(); ++i) {
      const auto home = [&](const CellList& part) {
        return mode(partition_->cells().labels, part).first;
      };
      if (std::all_of(parts[i].begin(), parts[i].end(),
                      [&](const CellList& part) { return home(part) == home(parts[i][0]); })) {
        continue;
      }
      for (const std::int64_t cell : members[pending[i]]) last_search_[cell] = never;
    }
    // Splits survive only if they raise the score, so a round that adds no cluster has not.
    stalls_ = partition_->num_clusters() > most_clusters_ ? 0 : stalls_ + 1;
    most_clusters_ = std::max(most_clusters_, partition_->num_clusters());
  }

  void check_memory(std::int32_t num_clusters) const {
    const double bytes = bytes_per_mean * num_clusters * static_cast<double>(data_->num_genes());
    if (options_->max_memory == 0 || bytes <= static_cast<double>(options_->max_memory)) return;
    throw std::invalid_argument(
        std::to_string(num_clusters) + " clusters need about " +
        std::to_string(static_cast<std::int64_t>(bytes / 1e6) + 1) +
        " MB for their tables, more than the memory limit leaves. Raise it.");
  }

  [[nodiscard]] Checkpoint checkpoint() const {
    const Assignment& state = partition_->cells();
    const auto& factors = partition_->batch_factors();
    return {0,
            {{"labels", state.labels},
             {"runners_up", state.runners_up},
             {"last_search", last_search_},
             {"counters",
              {round_, num_searches_, stalls_, most_clusters_,
               static_cast<std::int32_t>(cells_.size())}}},
            {{"margins", {state.margins.begin(), state.margins.end()}},
             {"misfits", {state.misfits.begin(), state.misfits.end()}},
             {"batch_factors", {factors.begin(), factors.end()}}}};
  }

  void restore(const Checkpoint& saved) {
    const std::int64_t size = data_->num_cells();
    const auto& counters = saved_array(saved.integers, "counters", 5);
    round_ = counters[0];
    num_searches_ = counters[1];
    stalls_ = counters[2];
    cells_ = stage_above(counters[4] - 1);
    most_clusters_ = counters[3];
    last_search_ = saved_array(saved.integers, "last_search", size);
    Assignment state(size);
    state.labels = saved_array(saved.integers, "labels", size);
    state.runners_up = saved_array(saved.integers, "runners_up", size);
    std::copy_n(saved_array(saved.reals, "margins", size).begin(), size, state.margins.begin());
    std::copy_n(saved_array(saved.reals, "misfits", size).begin(), size, state.misfits.begin());
    const auto& factors = saved_array(saved.reals, "batch_factors", any_size);
    partition_->restore(std::move(state), {factors.begin(), factors.end()});
  }

  Partition* partition_;
  const Dataset* data_;
  const ClusterOptions* options_;
  const Runner* runner_;
  CellList all_cells_;
  CellList cells_;                         ///< Those of the present stage.
  std::vector<std::int32_t> last_search_;  ///< For each cell, the last search of its cluster.
  std::int32_t num_searches_ = 0;
  std::int32_t round_ = 0;
  std::int32_t stalls_ = 0;  ///< Rounds in a row whose splits did not raise the score.
  std::int32_t most_clusters_ = 0;
};

}  // namespace

SearchOutcome search(Partition& partition, const ClusterOptions& options, const Runner& runner) {
  return Search(partition, options, runner).run();
}

}  // namespace neurocensus
