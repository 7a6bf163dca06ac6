#include "counts/dataset.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <stdexcept>
#include <string>

#include "runtime/random.hpp"

namespace neurocensus {
namespace {

/// Cells fetched from a remote source in one call.
constexpr std::size_t wave_cells = 30000;

/// For each gene, a batch's sums and factors.
constexpr double bytes_per_factor = 32;

std::vector<float> as_weights(const std::vector<std::uint8_t>& mask, std::int64_t size,
                              const std::string& what) {
  if (!mask.empty() && length(mask) != size) {
    throw std::invalid_argument("The " + what + " mask must have one entry per " + what + ".");
  }
  std::vector<float> weights(size, 1);
  for (std::size_t i = 0; i < mask.size(); ++i) weights[i] = mask[i] != 0 ? 1 : 0;
  if (std::count(weights.begin(), weights.end(), 1.0F) == 0) {
    throw std::invalid_argument("There are no " + what + "s to analyse.");
  }
  return weights;
}

}  // namespace

std::vector<float> gene_weights(const CountSource& counts, const Design& design) {
  return as_weights(design.gene_mask, counts.num_genes(), "gene");
}

CellList chosen_cells(const CountSource& counts, const Design& design) {
  return with_counts(as_weights(design.cell_mask, counts.num_cells(), "cell"));
}

CellList with_counts(const std::vector<float>& depths) {
  CellList list;
  for (std::int64_t cell = 0; cell < length(depths); ++cell) {
    if (depths[cell] > 0) list.push_back(cell);
  }
  return list;
}

Dataset open_dataset(const CountSource& counts, const Design& design,
                     std::vector<float> depth_weights, const Runner& runner) {
  const auto wanted = as_weights(design.cell_mask, counts.num_cells(), "cell");
  const std::int32_t num_batches =
      design.batches.empty() ? 0 : count_groups(design.batches, counts.num_cells(), "batch");
  require_memory(bytes_per_factor * num_batches * static_cast<double>(counts.num_genes()),
                 num_batches, "batches");
  Dataset data;
  data.counts = &counts;
  data.depth_weights = std::move(depth_weights);
  data.cells.depths = counts.depths(data.depth_weights, runner.nested());
  for (std::size_t cell = 0; cell < wanted.size(); ++cell) data.cells.depths[cell] *= wanted[cell];
  data.used = with_counts(data.cells.depths);
  require(!data.used.empty(), "Every cell is empty: there are no counts.");
  auto depths = pick(data.cells.depths, data.used);
  const auto median = depths.begin() + length(depths) / 2;
  std::nth_element(depths.begin(), median, depths.end());
  data.typical_depth = *median;
  if (num_batches > 1) {
    data.cells.batches = design.batches;
    data.batch_shares.resize(num_batches);
    for (const std::int64_t cell : data.used) {
      require(design.batches[cell] >= 0, "Every cell needs a batch.");
      data.batch_shares[design.batches[cell]] += 1 / static_cast<double>(data.used.size());
    }
  }
  return data;
}

std::int32_t count_groups(const std::vector<std::int32_t>& labels, std::int64_t num_cells,
                          const char* what) {
  if (static_cast<std::int64_t>(labels.size()) != num_cells) {
    throw std::invalid_argument(std::string("There must be one ") + what + " for each cell.");
  }
  std::int32_t count = 0;
  for (const std::int32_t label : labels) {
    if (label < -1 || label == std::numeric_limits<std::int32_t>::max()) {
      throw std::invalid_argument(std::string("A ") + what + " is out of range.");
    }
    count = std::max(count, label + 1);
  }
  return count;
}

CellList draw(const CellList& cells, std::int64_t count, std::uint64_t seed, std::uint64_t item) {
  Random random(seed, item);
  CellList drawn;
  auto left = static_cast<std::int64_t>(cells.size());
  for (const std::int64_t cell : cells) {
    if (random.below(left--) < count - static_cast<std::int64_t>(drawn.size())) {
      drawn.push_back(cell);
    }
  }
  return drawn;
}

void for_each_sample(const CountSource& counts, const std::vector<CellList>& lists,
                     const Runner& runner,
                     const std::function<void(std::int64_t, SparseRows)>& body) {
  // Largest first, so that no thread is left with a long task at the end.
  std::vector<std::int64_t> order(lists.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](auto i, auto j) { return lists[i].size() > lists[j].size(); });
  if (!counts.is_remote()) {
    return runner.for_each(static_cast<std::int64_t>(order.size()), [&](std::int64_t i, int) {
      body(order[i], counts.fetch(lists[order[i]], runner.nested()));
    });
  }
  for (std::size_t first = 0; first < order.size();) {
    CellList cells;
    std::vector<CellList> rows;
    for (auto i = first; i < order.size() && cells.size() < wave_cells; ++i) {
      const CellList& list = lists[order[i]];
      CellList& row = rows.emplace_back(list.size());
      std::iota(row.begin(), row.end(), static_cast<std::int64_t>(cells.size()));
      cells.insert(cells.end(), list.begin(), list.end());
    }
    const SparseRows wave = counts.fetch(cells, runner.nested());
    for_each_sample(SampleSource(wave), rows, runner, [&](std::int64_t i, SparseRows sample) {
      body(order[first + i], std::move(sample));
    });
    first += rows.size();
  }
}

}  // namespace neurocensus
