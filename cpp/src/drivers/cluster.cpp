#include "neurocensus/cluster.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "kernels/dispatch.hpp"
#include "model/prepare.hpp"
#include "paper/paper.hpp"
#include "reference/variation.hpp"
#include "runtime/basics.hpp"
#include "runtime/checkpoint.hpp"
#include "runtime/math.hpp"
#include "search/search.hpp"
#include "search/tuning.hpp"
#include "separation/discriminant.hpp"
#include "separation/valley.hpp"

namespace neurocensus {
namespace {

/// A new cell may fit this many times worse than nine in ten of a cluster's own.
constexpr float misfit_factor = 2.5;
constexpr float min_misfit_limit = 0.025F;

void validate(const ClusterOptions& options, const Design& design, const CountSource& counts) {
  if (options.rounds < 0) throw std::invalid_argument("rounds must not be negative.");
  if (options.min_cells < 1 || options.num_genes < 1) {
    throw std::invalid_argument("min_cells and num_genes must be at least 1.");
  }
  if (options.preset == Preset::paper && !design.batches.empty()) {
    throw std::invalid_argument(
        "The paper preset has no batch effects. Leave out one or the other.");
  }
  if (options.initial_labels.empty()) return;
  check_room(count_groups(options.initial_labels, counts.num_cells(), "label"), counts.num_genes());
}

/// The options, set to stamp checkpoints with the data and options that they belong to.
ClusterOptions with_fingerprint(ClusterOptions options, const Dataset& data) {
  if (!options.save && !options.resume) return options;
  // Every gene has its own weight, so the depths serve as a checksum of the counts.
  std::uint64_t hash = hash_of(data.cells.depths, hash_of(data.depth_weights));
  hash = hash_of(data.cells.batches, hash_of(options.initial_labels, hash));
  hash = hash_of<std::int64_t>({static_cast<int>(options.preset), options.rounds, options.min_cells,
                                options.num_genes, static_cast<std::int64_t>(options.seed)},
                               hash);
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

std::vector<double> gene_gains(const std::vector<Moments>& clusters, const Model& model,
                               const Tree& tree, const Runner& runner) {
  const auto kernels = kernels::select<kernels::Mixture>(runner.instruction_set());
  std::vector<double> totals(model.num_genes);
  std::vector<float> gains(model.num_genes);
  std::vector<Moments> nodes = clusters;
  for (const Join& join : tree.joins) {
    kernels.split_gains(nodes[join.left].view(), nodes[join.right].view(), model.dispersions.data(),
                        0, model.num_genes, gains.data());
    for (std::size_t g = 0; g < gains.size(); ++g) totals[g] += std::max(gains[g], 0.0F);
    nodes.push_back(std::move(nodes[join.left]) + nodes[join.right]);
  }
  return totals;
}

Clustering standard_clustering(Partition& partition, const ClusterOptions& options,
                               const Runner& runner) {
  Clustering result;
  const SearchOutcome outcome = search(partition, options, runner);
  result.rounds = outcome.rounds;
  result.converged = outcome.converged;
  // The labels are those that the final model gives, so that assigning these cells repeats them.
  runner.report("Assigning cells", 0, 0);
  do {
    result.model = partition.fit();
    std::vector<std::int32_t> numbers;
    result.tree = put_in_order(result.model, numbers, runner);
    partition.renumber(numbers);
    partition.assign(result.model, partition.data().used, true);
  } while (partition.drop_smaller_than(options.min_cells));
  result.cells = partition.cells();
  auto clusters = partition.moments();
  result.gene_gains = gene_gains(clusters, result.model, result.tree, runner);
  result.score = tree_score(std::move(clusters), result.tree, partition.data(), runner);
  return result;
}

Clustering paper_clustering(Partition& partition, const ClusterOptions& options,
                            const Runner& runner) {
  Clustering result = paper::cluster(partition.data(), options, runner);
  partition.set_labels(result.cells.labels);
  return result;
}

float quantile(std::vector<float> values, double share) {
  const auto at =
      values.begin() + static_cast<std::ptrdiff_t>(share * static_cast<double>(values.size()));
  std::nth_element(values.begin(), at, values.end());
  return *at;
}

/// Adds each cluster's isolation, and the misfit beyond which a new cell is not a member.
void describe_clusters(Clustering& result, const std::vector<CellList>& members) {
  std::vector<float> all_misfits;
  for (const CellList& cells : members) {
    double loss = 0;
    std::vector<float> misfits;
    for (const std::int64_t cell : cells) {
      loss += result.cells.margins[cell];
      misfits.push_back(result.cells.misfits[cell]);
    }
    result.isolation.push_back(loss / (static_cast<double>(cells.size()) * portable::ln2));
    result.model.misfit_limits.push_back(quantile(misfits, 0.9));
    all_misfits.insert(all_misfits.end(), misfits.begin(), misfits.end());
  }
  // A small cluster fits its own cells better than it will fit new ones.
  const float least = quantile(std::move(all_misfits), 0.75);
  for (float& limit : result.model.misfit_limits) {
    limit = std::max(misfit_factor * std::max(limit, least), min_misfit_limit);
  }
}

}  // namespace

Clustering cluster(const CountSource& counts, const Design& design, const ClusterOptions& options,
                   const Execution& execution) {
  validate(options, design, counts);
  const Runner runner(execution);
  const Dataset data = prepare(counts, design, options.seed, runner);
  Partition partition(data, runner);
  const auto run = options.preset == Preset::paper ? paper_clustering : standard_clustering;
  Clustering result = run(partition, with_fingerprint(options, data), runner);
  describe_clusters(result, partition.members());
  learn_variation(result.model, data, partition.members(), runner);
  SeparationOptions separation_options;
  separation_options.seed = options.seed;
  result.pairs = separate(partition, separation_options, runner);
  std::vector<double> sizes;
  for (const GroupSize& size : partition.sizes()) sizes.push_back(size.cells);
  result.types = join_types(result.pairs, sizes);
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
  require(count > 0 && partition.num_clusters() == count && !partition.drop_smaller_than(1),
          "Every group needs a cell with counts.");
  partition.fit_batches();
  Model model = estimate(partition.moments(), data, runner).model;
  model.batch_factors = partition.batch_factors();
  return model;
}

MemoryPlan plan_memory(const CountSource& counts, std::int64_t bytes, const Execution& execution) {
  constexpr double bytes_per_sampled_count = 16;
  constexpr double bytes_per_fetched_count = 24;
  const Runner runner(execution);
  const double density = counts_per_cell(counts, sequence<std::int64_t>(counts.num_cells()),
                                         sequence(counts.num_genes()), runner);
  const auto counts_in = [&](std::int64_t cells) {
    return density * static_cast<double>(std::min(cells, counts.num_cells()));
  };
  const double per_thread = 1e6 + bytes_per_sampled_count * counts_in(tuning.sample_cells);
  const double fetched = counts.is_remote() ? counts_in(wave_cells + tuning.sample_cells) : 0;
  const double spare = static_cast<double>(bytes) - per_thread - bytes_per_fetched_count * fetched;
  // Further threads may take up to half of what is left.
  const double further =
      std::clamp<double>(std::floor(spare / 2 / per_thread), 0, runner.num_threads() - 1);
  return {static_cast<std::int64_t>(spare - further * per_thread), 1 + static_cast<int>(further)};
}

}  // namespace neurocensus
