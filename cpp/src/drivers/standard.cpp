#include "drivers/standard.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "model/e_step.hpp"
#include "model/m_step.hpp"
#include "model/partition.hpp"
#include "model/prepare.hpp"
#include "quality/census.hpp"
#include "quality/hypotheses.hpp"
#include "quality/mixtures.hpp"
#include "quality/screen.hpp"
#include "runtime/checkpoint.hpp"
#include "runtime/math.hpp"
#include "search/levels.hpp"
#include "search/search.hpp"
#include "search/states.hpp"
#include "search/tuning.hpp"
#include "separation/discriminant.hpp"
#include "separation/valley.hpp"

namespace neurocensus {
namespace {

/// Of each cluster. More would hardly change a verdict.
constexpr std::int64_t compared_cells = 600;

/// The clusters as they stand, and how they lie.
struct Landscape {
  Profiles profiles;
  Sketch points;
  Distances distances;

  Landscape(Partition& partition, const Runner& runner)
      : profiles(partition.profiles()),
        points(sketch(profiles, true, runner)),
        distances(neurocensus::distances(points, runner)) {}

  [[nodiscard]] Tree tree() const { return ward_tree(distances, profiles.cells()); }
};

/// Gives each cell without a label its likeliest cluster.
void fill_labels(Labels& labels, const Profiles& profiles, const Tree& tree, const Dataset& data,
                 const Runner& runner) {
  CellList wanted;
  std::copy_if(data.used.begin(), data.used.end(), std::back_inserter(wanted),
               [&](auto cell) { return labels[cell] < 0; });
  if (wanted.empty()) return;
  // The E step is quickest when relatives have adjacent numbers.
  Model model = estimate(profiles, tree, data, runner).model;
  reorder(model, tree.leaves);
  const Labels found = best_clusters(*data.counts, model, wanted, data.cells, false, runner).labels;
  for (const std::int64_t cell : wanted) labels[cell] = tree.leaves[found[cell]];
}

void check_memory(std::int32_t num_clusters, const Dataset& data, const ClusterOptions& options) {
  check_room(num_clusters, data.num_genes());
  const double bytes =
      table_bytes(num_clusters, data.num_batches(), static_cast<double>(data.num_genes()));
  if (options.max_memory == 0 || bytes <= static_cast<double>(options.max_memory)) return;
  const std::string batches =
      data.num_batches() == 0 ? "" : " in " + std::to_string(data.num_batches()) + " batches";
  throw std::invalid_argument(std::to_string(num_clusters) + " cluster(s)" + batches +
                              " need about " +
                              std::to_string(static_cast<std::int64_t>(bytes / 1e6) + 1) +
                              " MB for their tables, more than the memory limit leaves. Raise it.");
}

SearchTree start(const Dataset& data, const ClusterOptions& options, const Runner& runner) {
  if (options.resume && holds_tree(*options.resume)) return restore(*options.resume, data);
  Labels labels = options.resume ? saved_array(options.resume->integers, "labels", data.num_cells())
                                 : options.initial_labels;
  if (labels.empty()) return plant(data);
  count_groups(labels, data.num_cells(), "label");
  for (std::int64_t cell = 0; cell < data.num_cells(); ++cell) {
    if (data.cells.depths[cell] == 0) labels[cell] = unassigned;
  }
  const std::int32_t count = compact(labels);
  if (count == 0) return plant(data);
  check_memory(count, data, options);
  Partition partition(data, runner);
  partition.set_labels(labels);
  const Landscape landscape(partition, runner);
  fill_labels(labels, landscape.profiles, landscape.tree(), data, runner);
  return plant(data, labels, options, runner);
}

/// From the leaves of the search to the result.
class Finish {
 public:
  Finish(const Dataset& data, const SearchTree& tree, const ClusterOptions& options,
         Clustering& result, const Runner& runner)
      : data_(&data),
        tree_(&tree),
        options_(&options),
        runner_(&runner),
        result_(&result),
        partition_(data, runner),
        clusters_(tree.branches.size(), unassigned) {
    result.cells = Assignment(data.num_cells());
    Labels& labels = result.cells.labels = tree.leaves;
    check_memory(compact(labels), data, options);
    for (const std::int64_t cell : data.used) clusters_[tree.leaves[cell]] = labels[cell];
    for (const Labels& leaf : members_of<std::int32_t>(clusters_)) {
      lineages_.push_back(tree.branches[leaf[0]].lineage);
    }
    const std::int32_t lowest = *std::min_element(lineages_.begin(), lineages_.end());
    for (std::int32_t& lineage : lineages_) lineage -= lowest;
    partition_.set_labels(labels);
  }

  /// Merges copies, and dissolves the clusters that are mixtures of others or too small.
  void clear_away(const std::vector<float>& soup) {
    runner_->report("Checking clusters", 0, 0);
    Labels fates = explain_clusters(partition_.profiles(), soup, options_->mitochondrial,
                                    options_->flag_cells, *runner_);
    keep(std::move(fates));
  }

  void screen() {
    const Landscape landscape(partition_, *runner_);
    const Tree tree = landscape.tree();
    Assignment& cells = result_->cells;
    fill_labels(cells.labels, landscape.profiles, tree, *data_, *runner_);
    runner_->report("Seeking states", 0, 0);
    States states = find_states(partition_, landscape.profiles, landscape.distances, lineages_,
                                max_states, *runner_);
    twins_ = std::move(states.twins);
    result_->states = std::move(states.states);
    screen_cells(*data_, landscape.profiles, landscape.distances, tree, partition_.labels(),
                 {options_->flag_cells, true, options_->mitochondrial}, cells, result_->quality,
                 result_->states, *runner_);
    Labels sound = cells.labels;
    for (const std::int64_t cell : data_->used) {
      if (result_->quality.flags[cell] != Flag::none) sound[cell] = unassigned;
    }
    partition_.set_labels(std::move(sound));
    keep(sequence(partition_.num_clusters()));
  }

  void name_levels() {
    Landscape landscape(partition_, *runner_);
    Assignment& cells = result_->cells;
    if (std::any_of(data_->used.begin(), data_->used.end(),
                    [&](auto cell) { return cells.labels[cell] < 0; })) {
      fill_labels(cells.labels, landscape.profiles, landscape.tree(), *data_, *runner_);
    }
    SeparationOptions separation;
    separation.seed = options_->seed;
    separation.max_cells = compared_cells;
    auto& pairs = result_->pairs = separate(partition_, landscape.profiles, landscape.distances,
                                            lineages_, separation, *runner_);
    const auto sizes = landscape.profiles.cells();
    Sets types = join_types(pairs, sizes, lineages_);
    for (const auto& [first, second] : twins_) types.join(first, second);
    result_->types = types.labels();
    Nesting levels = nest(landscape.points, landscape.distances, sizes, result_->types, *runner_);
    landscape.distances = {};

    const Labels order = levels.tree.leaves;
    const Labels numbers = number_leaves(levels.tree);
    renumber(numbers);
    for (Separation& pair : pairs) pair = renumbered(std::move(pair), numbers);
    std::sort(pairs.begin(), pairs.end(), [](const auto& a, const auto& b) {
      return std::pair(a.first, a.second) < std::pair(b.first, b.second);
    });
    std::vector<Profile> groups;
    for (const std::int32_t k : order) groups.push_back(std::move(landscape.profiles.groups[k]));
    landscape.profiles.groups = std::move(groups);
    compact(result_->types = pick(result_->types, order));
    compact(result_->classes = pick(levels.classes, order));
    result_->tree = std::move(levels.tree);
    fit_model(landscape.profiles);
    result_->stability = tree_->stability(clusters_);
    relabel(clusters_, result_->types);
    result_->type_stability = tree_->stability(clusters_);
    scale_states();
  }

 private:
  /// Cluster k joins `fates[k]`, or is dissolved. So is any but the largest that has too few cells.
  void keep(Labels fates) {
    std::vector<double> sizes(fates.size());
    for (std::size_t k = 0; k < fates.size(); ++k) {
      if (fates[k] >= 0) sizes[fates[k]] += partition_.sizes()[k].cells;
    }
    const double least =
        std::clamp<double>(*std::max_element(sizes.begin(), sizes.end()), 1, options_->min_cells);
    Labels numbers(fates.size(), unassigned);
    Labels lineages;
    for (std::size_t k = 0; k < fates.size(); ++k) {
      if (sizes[k] < least) continue;
      numbers[k] = static_cast<std::int32_t>(lineages.size());
      lineages.push_back(lineages_[k]);
    }
    relabel(fates, numbers);
    renumber(fates);
    compact(lineages_ = std::move(lineages));
  }

  void renumber(const Labels& numbers) {
    partition_.renumber(numbers);
    Assignment& cells = result_->cells;
    for (Labels* labels :
         {&cells.labels, &cells.runners_up, &result_->quality.partners, &clusters_}) {
      relabel(*labels, numbers);
    }
    std::vector<std::pair<std::int32_t, std::int32_t>> twins;
    for (const auto& [first, second] : twins_) {
      if (numbers[first] >= 0 && numbers[second] >= 0) {
        twins.emplace_back(numbers[first], numbers[second]);
      }
    }
    twins_ = std::move(twins);
  }

  static Separation renumbered(Separation pair, const Labels& numbers) {
    pair.first = numbers[pair.first];
    pair.second = numbers[pair.second];
    if (pair.first < pair.second) return pair;
    std::swap(pair.first, pair.second);
    std::swap(pair.first_scores, pair.second_scores);
    for (auto* scores : {&pair.first_scores, &pair.second_scores}) {
      for (float& score : *scores) score = 1 - score;
    }
    return pair;
  }

  void fit_model(const Profiles& profiles) {
    Estimate fitted = estimate(profiles, result_->tree, *data_, *runner_);
    result_->model = std::move(fitted.model);
    result_->gene_gains = std::move(fitted.gene_gains);
    for (const std::int32_t g : result_->model.genes) result_->score += result_->gene_gains[g];
    for (std::int32_t k = 0; k < profiles.size(); ++k) {
      result_->score += profiles.groups[k].cells * portable::log(result_->model.priors[k]);
    }
    Assignment& cells = result_->cells;
    for (const std::int64_t cell : data_->used) {
      if (cells.runners_up[cell] == cells.labels[cell]) cells.runners_up[cell] = unassigned;
    }
  }

  void scale_states() {
    Labels types = result_->cells.labels;
    relabel(types, result_->types);
    const auto members = members_of(types);
    runner_->for_each(length(result_->states), [&](std::int64_t s, int) {
      std::vector<float>& scores = result_->states[s].scores;
      for (const CellList& cells : members) {
        const float centre = quantile(pick(scores, cells), 0.5);
        for (const std::int64_t cell : cells) scores[cell] -= centre;
      }
      const double squares =
          std::inner_product(scores.begin(), scores.end(), scores.begin(), 1e-12);
      const auto scale =
          static_cast<float>(std::sqrt(static_cast<double>(data_->used.size()) / squares));
      for (float& score : scores) score *= scale;
    });
  }

  const Dataset* data_;
  const SearchTree* tree_;
  const ClusterOptions* options_;
  const Runner* runner_;
  Clustering* result_;
  Partition partition_;  ///< Of the cells that shape the model.
  Labels clusters_;      ///< For each leaf of the search.
  Labels lineages_;      ///< For each cluster.
  std::vector<std::pair<std::int32_t, std::int32_t>> twins_;
};

}  // namespace

Clustering standard_clustering(Dataset& data, const ClusterOptions& options, const Runner& runner) {
  Clustering result;
  result.quality = Quality(data.num_cells());
  check_memory(1, data, options);
  std::vector<float> soup;
  if (options.flag_cells) soup = call_cells(data, options.mitochondrial, result.quality, runner);
  SearchTree tree = start(data, options, runner);
  grow(tree, data, options, runner);
  result.rounds = tree.rounds;
  result.converged = tree.finished();
  Finish finish(data, tree, options, result, runner);
  finish.clear_away(soup);
  finish.screen();
  finish.name_levels();
  return result;
}

}  // namespace neurocensus
