#include "search/split.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "counts/genes.hpp"
#include "kernels/dispatch.hpp"
#include "model/partition.hpp"
#include "runtime/basics.hpp"
#include "search/confirm.hpp"
#include "search/proposals.hpp"
#include "search/tuning.hpp"
#include "separation/discriminant.hpp"

namespace neurocensus {
namespace {

/// The moments of a whole sample, with each batch's own mean for every gene.
Moments within_batches(const Dataset& data, const Runner& runner) {
  Partition partition(data, runner);
  partition.set_labels(std::vector<std::int32_t>(data.num_cells()));
  partition.fit_batches();
  return std::move(partition.moments()[0]);
}

void keep_genes(SparseRows& sample, const std::vector<std::int32_t>& genes,
                const kernels::Mixture& kernels) {
  std::vector<std::int32_t> slots(sample.num_genes, -1);
  sample.num_genes = static_cast<std::int64_t>(genes.size());
  for (std::int32_t i = 0; i < sample.num_genes; ++i) slots[genes[i]] = i;
  std::vector<std::int64_t> offsets{0};
  for (std::int64_t cell = 0; cell < sample.num_cells(); ++cell) {
    const Row row = sample.row(cell);
    const std::int64_t end = offsets.back();
    offsets.push_back(
        end + kernels.select_entries(slots.data(), 0, static_cast<std::int32_t>(genes.size()),
                                     row.genes, row.values, row.size, sample.genes.data() + end,
                                     sample.values.data() + end));
  }
  sample.offsets = std::move(offsets);
  sample.genes.resize(sample.offsets.back());
  sample.values.resize(sample.offsets.back());
}

/// Runs EM from a proposal, merging what the score does not support. Returns whether parts remain.
bool settle(Partition& partition, const std::vector<std::int32_t>& labels, std::int32_t min_cells,
            const Runner& runner) {
  if (std::count(labels.begin(), labels.end(), 0) == partition.data().num_cells()) return false;
  partition.set_labels(labels);
  int iterations = tuning.first_iterations;
  do {
    for (int i = 0; i < iterations; ++i) {
      partition.drop_smaller_than(min_cells);
      if (partition.num_clusters() < 2) return false;
      partition.fit_batches();
      const auto moved = partition.assign(partition.fit(), partition.data().used, false);
      if (moved * tuning.cells_per_move <= partition.data().num_cells()) break;
    }
    iterations = tuning.later_iterations;
  } while (partition.drop_smaller_than(min_cells) || merge_unsupported(partition, runner));
  return partition.num_clusters() > 1;
}

/// Merges each part of fewer than `min_tile` cells into a part with which it is continuous.
void merge_small_tiles(Partition& partition, double min_tile, const Runner& runner) {
  std::vector<double> sizes;
  for (const GroupSize& size : partition.sizes()) sizes.push_back(size.cells);
  if (*std::min_element(sizes.begin(), sizes.end()) >= min_tile) return;
  const Runner silent(runner.nested());
  auto pairs = separate(partition, {3, 200, 0}, silent);
  std::stable_sort(pairs.begin(), pairs.end(),
                   [](auto& a, auto& b) { return a.d_prime < b.d_prime; });
  std::vector<std::int32_t> sets(sizes.size());
  std::iota(sets.begin(), sets.end(), 0);
  for (const Separation& pair : pairs) {
    const std::int32_t kept = std::min(sets[pair.first], sets[pair.second]);
    const std::int32_t gone = std::max(sets[pair.first], sets[pair.second]);
    if (pair.discrete || kept == gone || std::min(sizes[kept], sizes[gone]) >= min_tile) continue;
    sizes[kept] += sizes[gone];
    std::replace(sets.begin(), sets.end(), gone, kept);
  }
  partition.renumber(number_sets(sets));
}

}  // namespace

std::vector<std::int32_t> find_split(SparseRows sample, const CellList& cells, const Dataset& whole,
                                     const std::vector<float>& factors, const SplitOptions& options,
                                     const Runner& runner) {
  const SampleSource source(sample);
  Dataset data{&source,
               sequence<std::int64_t>(sample.num_cells()),
               whole.cells.subset(cells),
               whole.depth_weights,
               whole.typical_depth,
               whole.batch_shares,
               factors};
  Moments all = within_batches(data, runner);
  auto promise = gene_promise(all);
  const auto genes = strongest(promise, 0, tuning.max_genes);
  if (genes.empty()) return {};
  for (auto* table : {&data.depth_weights, &data.prior_factors, &promise, &all.counts, &all.pairs,
                      &all.exposures, &all.square_exposures}) {
    *table = columns(*table, sample.num_genes, genes);
  }
  keep_genes(sample, genes, kernels::select<kernels::Mixture>(runner.instruction_set()));

  const Components components =
      principal_components(sample, data, all, promise, options.seed, runner);
  Partition partition(data, runner);
  if (!settle(partition, propose_groups(components, options.min_cells), options.min_cells,
              runner) &&
      !settle(partition, propose_halves(components, options.min_cells), options.min_cells,
              runner)) {
    return {};
  }
  merge_small_tiles(partition, options.min_tile, runner);
  return partition.num_clusters() > 1 ? partition.cells().labels : std::vector<std::int32_t>();
}

}  // namespace neurocensus
