#include "neurocensus/cluster.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "drivers/standard.hpp"
#include "model/m_step.hpp"
#include "model/prepare.hpp"
#include "paper/paper.hpp"
#include "reference/variation.hpp"
#include "runtime/basics.hpp"
#include "runtime/checkpoint.hpp"
#include "runtime/math.hpp"
#include "search/levels.hpp"
#include "search/tuning.hpp"
#include "separation/discriminant.hpp"
#include "separation/valley.hpp"

namespace neurocensus {
namespace {

void validate(const ClusterOptions& options, const Design& design, const CountSource& counts) {
  if (options.rounds < 0) throw std::invalid_argument("rounds must not be negative.");
  if (options.min_cells < 1 || options.num_genes < 1) {
    throw std::invalid_argument("min_cells and num_genes must be at least 1.");
  }
  if (options.preset == Preset::paper && !design.batches.empty()) {
    throw std::invalid_argument(
        "The paper preset has no batch effects. Leave out one or the other.");
  }
  require(options.mitochondrial.empty() || length(options.mitochondrial) == counts.num_genes(),
          "The mask of mitochondrial genes must have one entry per gene.");
  if (options.initial_labels.empty()) return;
  check_room(count_groups(options.initial_labels, counts.num_cells(), "label"), counts.num_genes());
}

std::uint64_t fingerprint(const ClusterOptions& options, const Dataset& data) {
  // Every gene has its own weight, so the depths serve as a checksum of the counts.
  std::uint64_t hash = hash_of(data.cells.depths, hash_of(data.depth_weights));
  hash = hash_of(data.cells.batches, hash_of(options.initial_labels, hash));
  hash = hash_of<std::int64_t>({static_cast<int>(options.preset), options.rounds, options.min_cells,
                                options.num_genes, static_cast<std::int64_t>(options.seed)},
                               hash);
  return options.flag_cells ? hash : scramble(hash);
}

/// The standard preset weighs the genes alike for every seed, so that a file that is used whole
/// does not depend on it. A run from a checkpoint of version 1 began with the weights of its seed.
Dataset open(const CountSource& counts, const Design& design, const ClusterOptions& options,
             const Runner& runner) {
  if (options.preset == Preset::standard && options.seed != 0) {
    Dataset data = prepare(counts, design, 0, runner);
    if (!options.resume || options.resume->fingerprint == fingerprint(options, data)) return data;
  }
  return prepare(counts, design, options.seed, runner);
}

/// The options, set to stamp checkpoints with the data and options that they belong to.
ClusterOptions with_fingerprint(ClusterOptions options, const Dataset& data) {
  if (!options.save && !options.resume) return options;
  const std::uint64_t hash = fingerprint(options, data);
  if (options.resume && options.resume->fingerprint != hash) {
    throw std::invalid_argument(
        "The checkpoint is from other counts or options. Repeat the first command to resume, or "
        "delete the checkpoint to start again.");
  }
  if (options.save) {
    options.save = [save = options.save, hash](Checkpoint checkpoint) {
      checkpoint.fingerprint = hash;
      save(checkpoint);
    };
  }
  return options;
}

Clustering paper_clustering(const Dataset& data, const ClusterOptions& options,
                            const Runner& runner) {
  Clustering result = paper::cluster(data, options, runner);
  Partition partition(data, runner);
  partition.set_labels(result.cells.labels);
  const Profiles profiles = partition.profiles();
  const Sketch points = sketch(profiles, true, runner);
  const Distances apart = distances(points, runner);
  const Labels one_family(profiles.size());
  SeparationOptions separation;
  separation.seed = options.seed;
  result.pairs = separate(partition, profiles, apart, one_family, separation, runner);
  result.types = join_types(result.pairs, profiles.cells(), one_family).labels();
  result.classes = nest(points, apart, profiles.cells(), result.types, runner).classes;
  return result;
}

}  // namespace

Clustering cluster(const CountSource& counts, const Design& design, const ClusterOptions& options,
                   const Execution& execution) {
  validate(options, design, counts);
  const Runner runner(execution);
  Dataset data = open(counts, design, options, runner);
  const ClusterOptions stamped = with_fingerprint(options, data);
  Clustering result = options.preset == Preset::paper ? paper_clustering(data, stamped, runner)
                                                      : standard_clustering(data, stamped, runner);
  Labels sound = result.cells.labels;
  for (std::size_t cell = 0; cell < result.quality.flags.size(); ++cell) {
    if (result.quality.flags[cell] != Flag::none) sound[cell] = unassigned;
  }
  const auto members = members_of(sound);
  for (const CellList& cells : members) {
    const auto margins = pick(result.cells.margins, cells);
    result.isolation.push_back(std::accumulate(margins.begin(), margins.end(), 0.0) /
                               (static_cast<double>(cells.size()) * portable::ln2));
  }
  learn_variation(result.model, data, members, runner);
  return result;
}

Model fit_model(const CountSource& counts, const std::vector<std::int32_t>& labels,
                const Design& design, std::uint64_t seed, const Execution& execution) {
  const std::int32_t count = count_groups(labels, counts.num_cells(), "label");
  check_room(count, counts.num_genes());
  const Runner runner(execution);
  const Dataset data = prepare(counts, design, seed, runner);
  Partition partition(data, runner);
  partition.set_labels(labels);
  partition.drop_empty();
  require(count > 0 && partition.num_clusters() == count, "Every group needs a cell with counts.");
  const Profiles profiles = partition.profiles();
  const Tree tree = ward_tree(distances(sketch(profiles, true, runner), runner), profiles.cells());
  return estimate(profiles, tree, data, runner).model;
}

MemoryPlan plan_memory(const CountSource& counts, std::int64_t bytes, const Execution& execution) {
  constexpr double bytes_per_sampled_count = 16;
  constexpr double bytes_per_root_count = 10;
  constexpr double bytes_per_fetched_count = 24;
  const Runner runner(execution);
  const double density = counts_per_cell(counts, sequence<std::int64_t>(counts.num_cells()),
                                         sequence(counts.num_genes()), runner);
  const auto counts_in = [&](std::int64_t cells) {
    return density * static_cast<double>(std::min(cells, counts.num_cells()));
  };
  const auto sample_cells = static_cast<std::int64_t>(tuning.sample_cells);
  const double per_thread = 1e6 + bytes_per_sampled_count * counts_in(sample_cells);
  const double fetched = counts.is_remote() ? counts_in(wave_cells + sample_cells) : 0;
  // The root's sample is the largest.
  const double root = counts_in(static_cast<std::int64_t>(
      counts.num_cells() <= tuning.whole_cells ? tuning.whole_cells : tuning.large_cells));
  const double spare = static_cast<double>(bytes) -
                       std::max(per_thread, bytes_per_root_count * root) -
                       bytes_per_fetched_count * fetched;
  // Further threads may take up to half of what is left.
  const double further =
      std::clamp<double>(std::floor(spare / 2 / per_thread), 0, runner.num_threads() - 1);
  return {static_cast<std::int64_t>(spare - further * per_thread), 1 + static_cast<int>(further)};
}

}  // namespace neurocensus
